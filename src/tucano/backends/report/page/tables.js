const KINDS_SHOWN = 10;
const operators = allNodes.filter((node) => node.family !== "end" && node.op !== "StateTensor");
const sum = (nodes, field) => nodes.reduce((total, node) => total + node[field], 0);
const totals = { bytes: sum(operators, "bytes"), multiplyAdds: sum(operators, "multiplyAdds") };
const byName = new Map(operators.flatMap((node) => [...node.origins, node.name].map((name) => [name, node])));

function link(name) {
  const node = byName.get(name);
  return node ? html("a", { title: name, click: () => reveal(node) }, tail(name, 32)) : html("div", {}, tail(name, 32));
}

function costs(nodes) {
  return [["bytes", "B"], ["multiplyAdds", ""]].map(([field, unit]) => {
    const value = sum(nodes, field), style = `--share: ${(100 * value) / (totals[field] || 1)}%`;
    return html("div", { class: "bar", style }, value ? amount(value, unit) : "");
  });
}

const weight = (nodes) => sum(nodes, "bytes") / (totals.bytes || 1) + sum(nodes, "multiplyAdds") / (totals.multiplyAdds || 1);

function section(title, ...content) {
  fill(byId("facts"), {}, [html("h2", {}, title), ...content]);
}

function groups(title, heads, rows, otherwise) {
  const cells = rows.map((row) => [row.kind, row.text, row.count, row.nodes.filter(Boolean).map(link)]);
  section(title, rows.length ? table([...heads, "count", "for instance"], cells) : html("p", {}, otherwise));
}

function plot(layers) {
  const [width, height, left, bottom] = [570, 170, 44, 22];
  const ratios = layers.map((layer) => layer.signal_to_noise);
  const low = Math.min(0, Math.floor(Math.min(...ratios) / 10) * 10), high = Math.ceil(Math.max(...ratios, 1) / 10) * 10;
  const x = (i) => left + 6 + ((width - left - 14) * i) / Math.max(layers.length - 1, 1);
  const y = (ratio) => 8 + ((height - bottom - 8) * (high - ratio)) / (high - low);
  const step = high - low > 70 ? 20 : 10, worst = new Set(layers.filter((layer) => layer.effect >= 0.05).sort((a, b) => b.effect - a.effect).slice(0, 3));
  const ticks = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, i) => low + i * step);
  return svg("svg", { id: "plot", viewBox: `0 0 ${width} ${height}` },
    ticks.flatMap((tick) => [
      svg("line", { x1: left, x2: width, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, `${tick} dB`),
    ]),
    svg("text", { x: width, y: height - 4, "text-anchor": "end" }, `operators in order${worst.size ? "; red ones have the most effect on the outputs" : ""}`),
    svg("polyline", { points: ratios.map((ratio, i) => `${x(i)},${y(ratio)}`).join(" ") }),
    layers.map((layer, i) => svg("circle",
      { class: worst.has(layer) ? "worst" : "", cx: x(i), cy: y(ratios[i]), r: worst.has(layer) ? 4 : 2.5,
        click: () => byName.has(layer.node) && reveal(byName.get(layer.node)) },
      svg("title", {}, `${layer.op} ${layer.node}: ${ratios[i].toFixed(1)} dB`))));
}

document.title = `${facts.title} - tucano`;
const tile = (figure, caption) => html("div", {}, html("b", {}, figure), caption);
fill(byId("facts"), {}, [
  html("h1", {}, facts.title),
  html("div", { class: "tiles" },
    tile(operators.length.toLocaleString("en"), "operators"),
    tile(amount(totals.bytes, "B"), "of constants"),
    tile(amount(totals.multiplyAdds), "multiply-adds"),
    facts.runtime.release ? tile(`${facts.runtime.release}+`, "runtime") : []),
  facts.runtime.culprit ? html("p", {}, `That runtime is needed for ${facts.runtime.culprit}.`) : [],
]);
section("Inputs and outputs", table(["signature", "", "name", "type"], facts.interface));

if (facts.quantization) {
  const { samples, judged_samples: judged, method, signal_to_noise: outputs, agreement, layers, widening } = facts.quantization;
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const agreed = (name) => Object.hasOwn(agreement, name) ? `, ${percent(agreement[name])} agreement` : "";
  const ends = Object.entries(outputs).map(([name, ratio]) => `${name}: ${ratio.toFixed(1)} dB${agreed(name)}`).join("; ");
  section("Signal to noise, layer by layer", html("p", {}, `${ends}. On ${judged} of ${samples} samples${method && `, with ${method}`}.`),
    layers.length ? plot(layers) : []);
  if (widening) {
    const rows = [...widening.ops].sort((a, b) => b.effect - a.effect).map((op) => [link(op.node), op.op, op.before, op.after, percent(op.effect)]);
    section("Widened operators", table(["node", "operator", "from", "to", "share of the noise before"], rows));
  }
}

if (facts.memory) memorySection(facts.memory);

const kinds = new Map();
for (const node of operators) (kinds.get(node.op) || kinds.set(node.op, []).get(node.op)).push(node);
const heaviest = operators.map((node) => [node]).filter(weight).sort((a, b) => weight(b) - weight(a)).slice(0, 6);
const kindRows = [...kinds].sort((a, b) => weight(b[1]) - weight(a[1])).map(([op, nodes]) => [op, nodes.length, ...costs(nodes)]);
const kindTable = (rows) => table(["operator", "count", "constants", "multiply-adds"], rows);
const lighter = kindRows.slice(KINDS_SHOWN);
section("Where the bytes and the multiply-adds go",
  kindTable(kindRows.slice(0, KINDS_SHOWN)),
  lighter.length ? html("details", {}, html("summary", {}, `${lighter.length} more`), kindTable(lighter)) : [],
  html("p", {}, "An open size counts as one, and a loop's body once."),
  table(["heaviest nodes", "constants", "multiply-adds"], heaviest.map((nodes) => [link(nodes[0].name), ...costs(nodes)])));

for (const { engine, summary, left } of facts.placements) {
  const cells = left.map((row) => [row.op, row.reason, row.count, row.nodes.map(link)]);
  section(`On ${engine}`, html("p", {}, `${summary[0].toUpperCase()}${summary.slice(1)}.`),
    left.length ? table(["left out", "why", "count", "for instance"], cells) : []);
}
const order = ["warning", "notice", "skipped", "decomposed", "rewritten"];
groups("What the conversion did", ["", "what, and why"],
  facts.notes.sort((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind)), "Nothing was changed.");

showPart(parts[0]);
