"use strict";
// Everything from the model is appended as text nodes, never parsed as markup.
const facts = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

function table(heads, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, heads.length ? row("th", heads) : [], rows.map((cells) => row("td", cells)));
}

function amount(number, unit = "") {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  const digits = power ? (number / 1000 ** power).toFixed(1) : number;
  return `${digits} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

const tail = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);
