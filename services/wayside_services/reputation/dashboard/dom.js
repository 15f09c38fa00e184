// Building the page. Strings only ever become text nodes or attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  Object.assign(node.style, style); // The page's policy forbids the style attribute, but not this.
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

/** Replaces only the children that differ, so a poll keeps selections and is not read aloud again. */
export function fill(id, ...children) {
  const node = byId(id);
  const [old, fresh] = [node, html("div", {}, children)].map((parent) => [...parent.childNodes]);
  fresh.forEach((child, index) => {
    if (!old[index]) node.append(child);
    else if (!old[index].isEqualNode(child)) old[index].replaceWith(child);
  });
  for (const surplus of old.slice(fresh.length)) surplus.remove();
}

const SHAPES = {
  good: "M2.5 6.5 5 9l4.5-6",
  bad: "m3 3 6 6m0-6-6 6",
  warn: "M6 2v4.5M6 9.8v.2",
  idle: "M4 2.5v7m4-7v7",
  note: "M6 2v.2M6 5.5V10",
};

/** Each tone has its own shape, so none rests on colour. */
export const icon = (tone) =>
  svg(
    "svg",
    { class: `icon ${tone}`, viewBox: "-3 -3 18 18", "aria-hidden": true },
    svg("path", { d: SHAPES[tone] }),
  );

export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, icon(tone), text);

export const muted = (...children) => html("span", { class: "muted" }, children);

export const row = (...cells) =>
  html(
    "tr",
    {},
    cells.map((cell) => html("td", {}, cell)),
  );

export const emptyRow = (columns, text) =>
  html("tr", {}, html("td", { colspan: columns, class: "empty" }, text));
