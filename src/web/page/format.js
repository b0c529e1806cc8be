// Numbers, times and names as people read them.

/** @param {number} bytes */
export function size(bytes) {
	const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
	let value = bytes;
	let unit = 0;
	for (; value >= 1024 && unit < units.length - 1; unit++)
		value /= 1024;
	return `${Number(value.toFixed(value < 10 ? 1 : 0))}\u00a0${units[unit]}`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
	return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} time
 * @param {string} now berthd's, since the browser's clock may differ.
 */
export function relative(time, now) {
	const seconds = (Date.parse(now) - Date.parse(time)) / 1000;
	const distance = Math.abs(seconds);
	if (distance < 60)
		return seconds < -1 ? "in a moment" : "just now";

	let span = count(Math.floor(distance / 86400), "day");
	if (distance < 2 * 3600)
		span = `${Math.floor(distance / 60)} min`;
	else if (distance < 2 * 86400)
		span = count(Math.floor(distance / 3600), "hour");
	return seconds < 0 ? `in ${span}` : `${span} ago`;
}

/**
 * berthd has escaped a driver's line ends. \\nas is a server, though.
 * @param {string} text
 */
export function withLineEnds(text) {
	return text.replace(/(?:\\x0d)?(?<!\\)\\n/g, "\n");
}

/**
 * A driver's error begins with the call, and most often ends with the cause.
 * @param {string} text
 * @param {number} most Characters.
 */
export function shortened(text, most) {
	const letters = [...text];
	if (letters.length <= most)
		return text;
	return `${letters.slice(0, most / 2).join("")} … ${letters.slice(-most / 2).join("")}`;
}

/** @param {string} key */
export function withoutDefaultNamespace(key) {
	return key.replace(/^default\//, "");
}

/** @param {string} text */
export function capitalised(text) {
	return text.charAt(0).toUpperCase() + text.slice(1);
}
