// The pieces that both pages are made of.

import {element} from "./dom.js";
import {capitalised, count, relative, shortened, size, withLineEnds, withoutDefaultNamespace} from "./format.js";

/** @typedef {import("./types").Content} Content */
/** @typedef {import("./types").Volume} Volume */
/** @typedef {import("./types").Reply} Reply */

const FULL_PERCENT = 98;
const NEARLY_FULL_PERCENT = 90;
const PROBLEMS_SHOWN_AT_FIRST = 5;
const MESSAGE_CHARACTERS = 200;

/** @param {Content} content */
export function quiet(content) {
	return element("span.quiet", content);
}

/**
 * A second line in a cell.
 * @param {Content} content
 */
export function below(content) {
	return content && element("small", content);
}

/**
 * @param {string} text
 * @param {"good" | "warning" | "problem" | "plain"} tone
 */
export function badge(text, tone) {
	return element(`span.badge.${tone}`, text);
}

/**
 * @param {string} time
 * @param {Reply} reply
 */
export function when(time, reply) {
	return element("time", relative(time, reply.time),
		{datetime: time, title: new Date(time).toLocaleString()});
}

/**
 * Sets what is between backquotes as code.
 * @param {string} text
 */
export function withCommands(text) {
	return text.split("`").map((part, index) => index % 2 ? element("code", part) : part);
}

/**
 * A long one is folded, so that it does not push the advice off the screen.
 * @param {string} text
 */
export function message(text) {
	const whole = withLineEnds(text);
	const short = shortened(whole, MESSAGE_CHARACTERS);
	return element("div.message", [
		short,
		short !== whole && element("details", [element("summary", "Show all of it"), element("pre", whole)]),
	]);
}

/**
 * @param {string} kind
 * @param {string} key
 */
export function objectName(kind, key) {
	const name = withoutDefaultNamespace(key);
	if (kind !== "volume" || key.split("/").length !== 2)
		return name;
	return element("a", name, {href: `#/volumes/${key.split("/").map(encodeURIComponent).join("/")}`});
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {string} [sortLink]
 * @property {boolean} [isSorted]
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
	const titles = columns.map(({title, sortLink, isSorted}) => element("th",
		sortLink ? element("a", title, {href: sortLink}) : title,
		isSorted ? {"scope": "col", "aria-sort": "other"} : {scope: "col"}));
	const lines = rows.map(row => element("tr", columns.map(
		({title, cell}) => element("td", element("div", cell(row)), {"data-title": title}))));
	return element("table", [element("thead", element("tr", titles)), element("tbody", lines)]);
}

/**
 * @param {string} title
 * @param {Content} summary
 * @param {Content} content
 */
export function section(title, summary, content) {
	const name = title.toLowerCase();
	return element(`section.${name}`,
		[element("div.heading", [element("h2", title), quiet(summary)]), content], {"aria-label": title});
}

/**
 * A section with a table, or with words in its place.
 * @template Row
 * @param {string} title
 * @param {import("./types").Section<Row>} list
 * @param {Column<Row>[]} columns
 * @param {string} ifEmpty
 */
export function listSection(title, list, columns, ifEmpty) {
	const shown = list.rows.length;
	if (shown === 0)
		return section(title, "", element("p.empty", withCommands(list.total ? "Nothing matches." : ifEmpty)));
	return section(title, shown < list.total && `${shown} of ${list.total.toLocaleString("en")}`,
		table(columns, list.rows));
}

/** @param {Volume} volume */
export function volumeState(volume) {
	const {state} = volume.health;
	if (volume.health.message)
		return badge(state, "problem");
	if (volume.state !== "ready")
		return badge(volume.state, "warning");
	if (state === "idle")
		return badge("idle", "plain");
	return badge("in use", state === "ok" ? "good" : "plain");
}

/** @param {import("./types").Space} space */
function usageText(space) {
	const left = `${size(space.availableBytes)} left`;
	if (space.scope === "share")
		return `whole share: ${size(space.usedBytes)} used, ${left}`;
	return `${size(space.usedBytes)} used, ${left}${space.scope === "disk" ? " on the host's disk" : ""}`;
}

/**
 * @param {Volume} volume
 * @param {Reply} reply
 */
export function usage(volume, reply) {
	const space = volume.space;
	const failure = volume.measureError && "its driver fails to measure it";
	if (!space)
		return quiet(failure || (volume.block ? "block device" : "not measured"));

	const inodes = space.inodesPercent || 0;
	const lacksInodes = inodes >= NEARLY_FULL_PERCENT && inodes > space.usedPercent;
	const percent = lacksInodes ? inodes : space.usedPercent;
	const isOld = !space.current || volume.health.state === "unreachable" ||
		Date.parse(reply.time) - Date.parse(space.measuredAt) > 60000;
	let tone = isOld ? "plain" : "good";
	if (percent >= NEARLY_FULL_PERCENT)
		tone = percent >= FULL_PERCENT ? "problem" : "warning";
	return [
		element("div.usage", [
			element(`meter.${tone}`, "", {"max": "100", "value": `${percent}`, "aria-label": "Used"}),
			element("span", `${percent}%${lacksInodes ? " of inodes" : ""}`),
		]),
		below([usageText(space), isOld && [" (measured ", when(space.measuredAt, reply), ")"]]),
		below(failure),
	];
}

/** @param {Volume} volume */
export function volumeSize(volume) {
	return [
		volume.capacityBytes > 0 ? size(volume.capacityBytes) : quiet("not set"),
		below(volume.pendingBytes > 0 && `expansion to ${size(volume.pendingBytes)} pending`),
	];
}

/**
 * @param {Volume} volume
 * @param {Reply} reply
 */
export function holders(volume, reply) {
	const more = volume.holderCount - volume.usedBy.length;
	if (volume.holderCount > 0)
		return [volume.usedBy.map(name => element("div", name)), below(more > 0 && `and ${more} more`)];
	const last = volume.lastUse;
	return [
		quiet("nobody"),
		below(last && ["last used ", when(last.endedAt, reply), last.holder && ` by ${last.holder}`]),
	];
}

/**
 * @param {{lastCopyAt?: string}} subject
 * @param {Reply} reply
 */
export function lastCopy(subject, reply) {
	return subject.lastCopyAt ? when(subject.lastCopyAt, reply) : quiet("none");
}

/** @param {Volume} volume */
export function tags(volume) {
	const words = [
		volume.protected && "protected",
		volume.temporary && "temporary",
		volume.replaced && "replaced",
		...Object.entries(volume.labels).map(([key, value]) => `${key}=${value}`),
	];
	return words.map(word => word && element("span.tag", word));
}

/**
 * @param {import("./types").Problem} problem
 * @param {Reply} reply
 */
function problemItem(problem, reply) {
	return element(`li.${problem.level}`, [
		element("h3", [
			`${capitalised(problem.kind.replace(/-/g, " "))} `, objectName(problem.kind, problem.object),
			` ${problem.verdict} `, problem.since && quiet(["began ", when(problem.since, reply)]),
		]),
		problem.detail && message(capitalised(problem.detail)),
		element("p", [element("strong", "What to do: "), withCommands(problem.advice), "."]),
	]);
}

/** @param {Reply} reply */
export function problemList(reply) {
	const {problems, warnings, rows} = reply.attention;
	const items = rows.map(problem => problemItem(problem, reply));
	const hidden = problems + warnings - PROBLEMS_SHOWN_AT_FIRST;
	const unlisted = problems + warnings - rows.length;
	return items.length > 0 && [
		element("ul.problems", items.slice(0, PROBLEMS_SHOWN_AT_FIRST)),
		hidden > 0 && element("details", [
			element("summary", `${hidden.toLocaleString("en")} more`),
			element("ul.problems", items.slice(PROBLEMS_SHOWN_AT_FIRST)),
			unlisted > 0 && element("p", withCommands(
				`${count(unlisted, "other")} not shown. \`berth status\` and \`berth volume list\` have them.`)),
		]),
	];
}

/**
 * @param {string} title
 * @param {Reply} reply
 */
export function eventSection(title, reply) {
	return listSection(title, reply.events, [
		{title: "When", cell: event => when(event.time, reply)},
		{title: "Object", cell: event => [quiet(`${event.kind} `), objectName(event.kind, event.object)]},
		{title: "Event", cell: event => event.level === "warning" ? badge(event.reason, "warning") : event.reason},
		{
			title: "Details",
			cell: ({message: text, by}) => [message(text), below(by && !text.includes(by) && `asked by ${by}`)],
		},
	], "Nothing has happened lately.");
}
