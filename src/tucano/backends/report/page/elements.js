// Builds elements. Everything from the model is appended as text, and never parsed as markup.
const MORE_ROWS = 50;
const byId = (id) => document.getElementById(id);

// A function among the attributes is a listener. Empty children are left out.
function fill(element, attributes, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);

const section = (id, title, ...content) => html("section", { id }, html("h2", {}, title), content);
const remark = (...content) => html("p", { class: "remark" }, content);

// One line that loses its start if it is too long, since names differ at their ends.
const clipped = (text) => html("span", { class: "clipped", title: text }, html("bdi", {}, text));

// Puts the first entries into `list`, and returns a button for more if there are any.
function showFirst(list, entries, first, draw) {
  if (entries.length <= first + 1) return void fill(list, {}, entries.map(draw));
  let shown = 0;
  const button = html("button", { class: "more", click: showMore });
  function show(count) {
    const added = entries.slice(shown, (shown += count)).map(draw);
    fill(list, {}, added);
    button.textContent = `${counted(entries.length - shown)} more`;
    button.hidden = shown >= entries.length;
    return added[0];
  }
  function showMore() {
    const added = show(MORE_ROWS);
    (added.querySelector("a") ?? added).focus();
  }
  show(first);
  return button;
}

function list(entries, first, draw) {
  const items = html("ul", { class: "plain" });
  return [items, showFirst(items, entries, first, (entry) => html("li", {}, draw(entry)))];
}

// `columns` maps each heading to its class: a name gives way, and a figure never does.
function table(columns, entries, first, cells) {
  const [headings, classes] = [Object.keys(columns), Object.values(columns)];
  const row = (tag, contents) => html("tr", {}, contents.map((cell, i) => html(tag, { class: classes[i] }, cell)));
  const body = html("tbody", {});
  const more = showFirst(body, entries, first, (entry) => row("td", cells(entry)));
  return [html("table", {}, html("thead", {}, row("th", headings)), body), more];
}

// A tensor's type, and below it any scale or value.
function typeLines(text) {
  const [type, ...rest] = text.split(" ");
  return html("div", {}, type, rest.length > 0 && html("small", {}, rest.join(" ")));
}

const bar = (share, text) => html("div", { class: "bar", style: `--share: ${100 * share}%` }, text);

// Each flag stays in one piece where there is room.
const flags = (text) => html("code", { class: "flags" }, text.split(/ (?=--)/).map((flag, i) => [i > 0 && " ", html("span", {}, flag)]));
