// Asks berthd for the page that the address names, again and again, and says so if that fails.
// All state is in the address: #/?search=db&sort=full&page=2, or #/volumes/NAMESPACE/NAME.

import {update} from "./dom.js";
import {linkTo, overview, verdict} from "./overview.js";
import {volumePage} from "./volume.js";

const REFRESH_MS = 3000;
const WHILE_MEASURING_MS = 700;
const PATIENCE_MS = 6000;
const TYPING_MS = 150;

/** @param {string} id */
function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

const content = byId("content");
const search = /** @type {HTMLInputElement} */ (byId("search"));

let timer = 0;
/** @type {AbortController | undefined} */
let latest;
/** @type {Date | undefined} */
let lastHeard;
/** @type {string | undefined} */
let shownVolume;

function route() {
	const volume = /^#\/volumes\/(\w[\w.-]*\/\w[\w.-]*)$/.exec(location.hash);
	return {volume: volume ? volume[1] : "", query: new URLSearchParams(location.hash.split("?")[1])};
}

/**
 * @param {string} path
 * @param {AbortController} request
 */
async function get(path, request) {
	const limit = setTimeout(() => request.abort(), PATIENCE_MS);
	try {
		// An address with a user and a password in it is no base for fetch.
		const reply = await fetch(new URL(path, location.origin + location.pathname), {signal: request.signal});
		if (!reply.ok)
			throw new RangeError((await reply.json()).error);
		return await reply.json();
	} finally {
		clearTimeout(limit);
	}
}

/**
 * @param {import("./types").Overview & import("./types").VolumePage} data
 * @param {ReturnType<typeof route>} place
 */
function show(data, {volume, query}) {
	const subject = volume || verdict(data);
	update(content, volume ? volumePage(data, volume) : overview(data, query));
	update(byId("verdict"), subject);
	update(byId("node"), data.clustered ? `cluster, seen from ${data.node}` : data.node);
	update(byId("footer"), `berth ${data.version}. This page changes nothing, and updates by itself.`);
	document.title = `${subject} · berth on ${data.node}`;
	document.body.classList.remove("lost");
	byId("lost").hidden = true;
	lastHeard = new Date();

	if (shownVolume !== undefined && shownVolume !== volume && document.activeElement !== search) {
		content.focus();
		scrollTo(0, 0);
	}
	shownVolume = volume;
}

/** @param {unknown} error */
function showLost(error) {
	const what = error instanceof RangeError ? `berthd refuses: ${error.message}.` : "berthd does not answer.";
	const age = lastHeard ? ` What is shown is from ${lastHeard.toLocaleString()}.` : "";
	byId("lost").hidden = false;
	update(byId("lost"), `${what}${age} This page keeps trying.`);
	document.body.classList.add("lost");
	document.title = "No answer · berth";
}

/** @param {number} delay In milliseconds. */
function refreshAfter(delay) {
	clearTimeout(timer);
	timer = setTimeout(refresh, delay);
}

async function refresh() {
	clearTimeout(timer);
	if (latest)
		latest.abort();
	const request = new AbortController();
	latest = request;

	const place = route();
	let delay = REFRESH_MS;
	try {
		const data = await get(place.volume ? `data/volumes/${place.volume}` : `data/overview?${place.query}`, request);
		if (request === latest)
			show(data, place);
		if (data.measuring)
			delay = WHILE_MEASURING_MS;
	} catch (error) {
		if (request === latest)
			showLost(error);
	}
	// A tab that nobody looks at costs berthd and the drivers nothing.
	if (request === latest && !document.hidden)
		refreshAfter(delay);
}

function followAddress() {
	search.value = route().query.get("search") || "";
	refresh();
}

search.addEventListener("input", () => {
	const {volume, query} = route();
	const link = linkTo(query, {search: search.value, page: ""});
	if (volume)
		history.pushState(null, "", link);
	else
		history.replaceState(null, "", link);
	refreshAfter(TYPING_MS);
});

document.addEventListener("keydown", event => {
	if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
		event.preventDefault();
		search.focus();
	}
});

document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", followAddress);
followAddress();
