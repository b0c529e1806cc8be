// The page of one volume.

import {element} from "./dom.js";
import {size, withoutDefaultNamespace} from "./format.js";
import {
	badge, eventSection, holders, lastCopy, listSection, message, problemList, quiet, tags, usage,
	volumeSize, volumeState, when,
} from "./parts.js";

/** @typedef {import("./types").VolumePage} VolumePage */
/** @typedef {import("./types").VolumeInFull} VolumeInFull */

/**
 * @param {VolumeInFull} volume
 * @param {VolumePage} data
 */
function facts(volume, data) {
	const inodes = volume.space && volume.space.inodesPercent;
	/** @type {[string, import("./types").Content][]} */
	const rows = [
		["Usage", usage(volume, data)],
		["Measuring fails", volume.measureError && message(volume.measureError)],
		["Size", volumeSize(volume)],
		["Used by", holders(volume, data)],
		["Last copy", lastCopy(volume, data)],
		["Plugin", volume.plugin],
		["Class", volume.class],
		["Access", volume.accessMode],
		["Inodes used", inodes !== undefined && `${inodes}%`],
		["Only on node", data.clustered && volume.host],
		[volume.registered ? "Registered" : "Created", when(volume.createdAt, data)],
	];
	return element("dl.facts", rows.map(
		([title, value]) => value && element("div", [element("dt", title), element("dd", value)])));
}

/**
 * @param {VolumeInFull} volume
 * @param {VolumePage} data
 */
function lists(volume, data) {
	const name = volume.namespace === "default" ? volume.name : `${volume.name} -n ${volume.namespace}`;
	return [
		listSection("Claims", volume.claims, [
			{title: "Holder", cell: claim => claim.holders.join(", ")},
			{title: "Workload", cell: claim => claim.workload},
			{title: "Node", cell: claim => claim.node},
			{title: "Mode", cell: claim => claim.readOnly ? "read" : "write"},
			{title: "State", cell: claim => badge(claim.state, claim.state === "taken" ? "good" : "warning")},
		], "Nobody has it now."),
		listSection("Snapshots", volume.snapshots, [
			{title: "Name", cell: row => row.name},
			{title: "State", cell: row => badge(row.state, row.state === "ready" ? "good" : "warning")},
			{title: "Size", cell: row => row.sizeBytes > 0 ? size(row.sizeBytes) : quiet("not known")},
			{title: "Taken", cell: row => when(row.takenAt, data)},
		], `It has none. To take one: \`berth snapshot create ${name} NAME\``),
	];
}

/**
 * @param {VolumePage} data
 * @param {string} key
 */
export function volumePage(data, key) {
	const volume = data.volume;
	return [
		element("p.back", element("a", "← All volumes", {href: "#/"})),
		element("div.title",
			[element("h1", withoutDefaultNamespace(key)), volume && [volumeState(volume), tags(volume)]]),
		element("div", problemList(data)),
		volume ? [facts(volume, data), lists(volume, data)] : element("p.empty",
			data.catalogKnown ? "There is no volume of this name." : "It cannot be shown until berthd reaches etcd."),
		eventSection("History", data),
	];
}
