// Makes elements, and updates the page in place. Text only ever becomes text nodes.

/** @typedef {import("./types").Content} Content */

/**
 * @param {Element} parent
 * @param {Content} content
 */
function append(parent, content) {
	if (Array.isArray(content))
		content.forEach(part => append(parent, part));
	else if (content)
		parent.append(content);
}

/**
 * @param {string} tag A name, perhaps with classes, as in "span.badge.good".
 * @param {Content} [content]
 * @param {Record<string, string>} [attributes]
 */
export function element(tag, content, attributes = {}) {
	const [name, ...classes] = tag.split(".");
	const made = document.createElement(name);
	if (classes.length > 0)
		made.className = classes.join(" ");
	for (const [key, value] of Object.entries(attributes))
		made.setAttribute(key, value);
	append(made, content);
	return made;
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function updateAttributes(shown, wanted) {
	for (const {name} of [...shown.attributes]) {
		// Whether a <details> is open is the reader's choice.
		if (name !== "open" && !wanted.hasAttribute(name))
			shown.removeAttribute(name);
	}
	for (const {name, value} of wanted.attributes) {
		if (shown.getAttribute(name) !== value)
			shown.setAttribute(name, value);
	}
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function updateChildren(shown, wanted) {
	const fresh = [...wanted.childNodes];
	const old = [...shown.childNodes];
	old.slice(fresh.length).forEach(extra => extra.remove());
	fresh.forEach((node, index) => {
		const present = old[index];
		if (!present) {
			shown.append(node);
		} else if (present.nodeName !== node.nodeName) {
			present.replaceWith(node);
		} else if (present instanceof Element && node instanceof Element) {
			updateAttributes(present, node);
			updateChildren(present, node);
		} else if (present.nodeValue !== node.nodeValue) {
			present.nodeValue = node.nodeValue;
		}
	});
}

/**
 * Changes only what differs, so that the focus, a selection and the scroll position stay.
 * @param {Element} shown
 * @param {Content} content
 */
export function update(shown, content) {
	updateChildren(shown, element("div", content));
}
