// The first page: the verdict, then everything that the host has.

import {element} from "./dom.js";
import {count, withoutDefaultNamespace} from "./format.js";
import {
	badge, below, eventSection, holders, lastCopy, listSection, objectName, problemList, quiet, section,
	table, tags, usage, volumeSize, volumeState, when, withCommands,
} from "./parts.js";

/** @typedef {import("./types").Overview} Overview */

/** @param {Overview} data */
export function verdict(data) {
	const {problems, warnings} = data.attention;
	if (problems > 0)
		return `${count(problems, "problem")}${warnings > 0 ? ` and ${count(warnings, "warning")}` : ""}`;
	if (warnings > 0)
		return count(warnings, "warning");
	return data.volumes.elsewhere > 0 ? `Nothing is wrong on ${data.node}` : "Nothing is wrong";
}

/** @param {Overview} data */
function verdictSection(data) {
	const {problems, warnings} = data.attention;
	let tone = warnings > 0 ? "warning" : "good";
	if (problems > 0)
		tone = "problem";
	const {total, inUse, copied, elsewhere} = data.volumes;
	const facts = total > 0 && `${count(total, "volume")}, ${inUse.toLocaleString("en")} in use, ` +
		`${copied.toLocaleString("en")} with a snapshot or a backup`;
	return element("section.verdict", [
		element(`div.headline.${tone}`, [
			element("span.sign", tone === "good" ? "✓" : "!", {"aria-hidden": "true"}),
			element("div", [
				element("h1", verdict(data)),
				quiet(facts || "berthd is running"),
				below(elsewhere > 0 && `Other nodes have ${count(elsewhere, "volume")} in use. ` +
					"Only their own pages know if those are full or stalled."),
			]),
		]),
		problemList(data),
	], {"aria-label": "Status"});
}

/**
 * @param {URLSearchParams} query
 * @param {Record<string, string>} changes An empty value takes the key out.
 */
export function linkTo(query, changes) {
	const changed = new URLSearchParams(query);
	for (const [key, value] of Object.entries(changes)) {
		if (value)
			changed.set(key, value);
		else
			changed.delete(key);
	}
	return `#/?${changed}`;
}

/**
 * @param {Overview} data
 * @param {URLSearchParams} query
 */
function pager(data, query) {
	const {page, pages} = data.volumes;
	/** @type {(text: string, target: number) => HTMLElement} */
	const step = (text, target) => element("a", text,
		target >= 1 && target <= pages ? {href: linkTo(query, {page: `${target}`})} : {});
	return pages > 1 && element("nav.pager",
		[step("← Previous", page - 1), `Page ${page} of ${pages}`, step("Next →", page + 1)],
		{"aria-label": "Pages of volumes"});
}

function firstSteps() {
	return element("div.empty", [
		element("p", "There are no volumes yet. Make one on this host's disk, and give it to a program:"),
		element("pre", "berth volume create notes --size 1Gi\nberth run -v notes:/mnt -- sh"),
		element("p", withCommands("It shows up here by itself. " +
			"For a NAS or a cloud disk, install its driver with `berth apply -f`.")),
	]);
}

/**
 * @param {Overview} data
 * @param {URLSearchParams} query
 */
function volumeSection(data, query) {
	const {total, matched, rows} = data.volumes;
	if (!data.catalogKnown)
		return section("Volumes", "", element("p.empty", "They cannot be shown until berthd reaches etcd."));
	if (matched === 0)
		return section("Volumes", "", total > 0 ? element("p.empty", "Nothing matches.") : firstSteps());

	/** @param {string} sort */
	const sorts = sort => ({sortLink: linkTo(query, {sort, page: ""}), isSorted: (query.get("sort") || "") === sort});
	return section("Volumes", matched < total && `${matched.toLocaleString("en")} of ${total.toLocaleString("en")}`, [
		table([
			{
				title: "Name", ...sorts("name"),
				cell: volume => [
					objectName("volume", `${volume.namespace}/${volume.name}`),
					below([`${volume.class || volume.plugin} `, tags(volume)]),
				],
			},
			{title: "State", ...sorts(""), cell: volumeState},
			{title: "Size", ...sorts("size"), cell: volumeSize},
			{title: "Usage", ...sorts("full"), cell: volume => usage(volume, data)},
			{title: "Used by", cell: volume => holders(volume, data)},
			{title: "Last copy", ...sorts("copy"), cell: volume => lastCopy(volume, data)},
		], rows),
		pager(data, query),
	]);
}

/** @param {Overview} data */
function backupSection(data) {
	/** @type {Record<string, "good" | "problem" | undefined>} */
	const tones = {ok: "good", running: "good", failed: "problem", overdue: "problem"};
	return listSection("Backups", data.schedules, [
		{title: "Schedule", cell: row => withoutDefaultNamespace(`${row.namespace}/${row.name}`)},
		{title: "State", cell: row => badge(row.state, tones[row.state] || "plain")},
		{title: "Of", cell: row => [count(row.volumeCount, "volume"), below(row.selector)]},
		{
			title: "Keeps",
			cell: row => [
				count(row.keep, row.offHost ? "restic backup" : "snapshot"),
				below([`every ${row.every}`, row.at && ` at ${row.at}`]),
			],
		},
		{title: "Last good copy", cell: row => lastCopy(row, data)},
		{title: "Next run", cell: row => row.nextRunAt && when(row.nextRunAt, data)},
	], "Nothing is copied on a schedule. To start: `berth schedule create nightly --volume NAME --every 24h --keep 7`");
}

/** @param {Overview} data */
function hostSections(data) {
	/** @type {Record<string, string>} */
	const roles = {"csi-controller": "makes volumes", "csi-node": "mounts volumes", "dra": "DRA", "device": "devices"};
	return element("div.columns", [
		listSection("Plugins", data.plugins, [
			{title: "Name", cell: row => [row.name, below(row.types.map(type => roles[type] || type).join(", "))]},
			{title: "State", cell: row => row.healthy ? badge("healthy", "good") : badge("unhealthy", "problem")},
		], "None has registered."),
		listSection("Devices", data.devices, [
			{title: "Name", cell: row => [row.name, below(row.driver)]},
			{
				title: "Used by",
				cell: row => [
					row.workloads.map(withoutDefaultNamespace).join(", ") || quiet("free"), " ",
					row.health === "unhealthy" && badge("unhealthy", "warning"),
				],
			},
		], "No driver offers any."),
		listSection("Nodes", data.nodes, [
			{
				title: "Name",
				cell: row => [row.name, below([count(row.claims, "claim"), row.name === data.node && ", this host"])],
			},
			{title: "State", cell: row => badge(row.state, row.state === "up" ? "good" : "problem")},
		], "None is known."),
	]);
}

/**
 * @param {Overview} data
 * @param {URLSearchParams} query
 */
export function overview(data, query) {
	return [
		// Whoever searches wants the answer on the first screen.
		query.get("search") ? element("h1.unseen", "Search results") : verdictSection(data),
		volumeSection(data, query),
		backupSection(data),
		hostSections(data),
		eventSection("Events", data),
	];
}
