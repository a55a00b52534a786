// A plot over the operators in their order. Each column is a link, and arrows move between them.
const MOST_COLUMNS = 100;

// A point has a `value`, a `text`, its `node` if it has one, and optionally the class of a `mark`.
// `isDotted` draws dots on stems instead of bars. Of many points, a column shows the one that is `worst`.
function plot({ id, title, points, low = 0, high, format, isDotted = false, worst = (point) => point.value, ceiling }) {
  const width = Math.ceil(points.length / MOST_COLUMNS), shown = [];
  for (let i = 0; i < points.length; i += width) shown.push(largestFirst(points.slice(i, i + width), worst)[0]);
  const hint = width > 1 ? `Operators in order. Each column is the worst of ${width}.` : "Operators in order.";
  const readout = html("div", { class: "readout" }, hint);
  function column(point, i) {
    const height = Math.min(Math.max((point.value - low) / (high - low || 1), 0), 1);
    const tell = () => refill(readout, html("b", {}, point.text), " ", clipped(point.name));
    const attributes = { class: point.mark ?? "", tabindex: i ? -1 : 0, "aria-label": `${point.text} ${point.name}`, focus: tell, pointerenter: tell };
    if (point.node) attributes.href = nodeAddress(point.node);
    return html("a", attributes, html("i", { style: `height: ${100 * height}%` }));
  }
  const columns = html("div", { class: isDotted ? "columns dotted" : "columns", keydown: moveAlongColumns }, shown.map(column));
  return html("figure", { id, "aria-label": title },
    html("h3", {}, title),
    html("div", { class: ceiling ? "plot ceiling" : "plot" },
      html("div", { class: "axis" }, [high, (low + high) / 2, low].map((value) => html("span", {}, format(value)))), columns),
    readout);
}

function moveAlongColumns(event) {
  const { key, target, currentTarget: columns } = event;
  const next = {
    ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling, Home: columns.firstChild, End: columns.lastChild,
  }[key];
  if (!next) return;
  event.preventDefault();
  target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

const plotKey = (marks) => html("ul", { class: "key" }, Object.entries(marks).map(([mark, text]) => text && html("li", {}, html("i", { class: mark }), text)));
