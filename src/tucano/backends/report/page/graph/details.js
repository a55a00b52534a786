// The panel for the selected node.
function showDetails(node) {
  const panel = byId("details");
  panel.hidden = !node;
  if (!node) return;
  refill(panel,
    html("header", {}, html("h2", {}, node.op), html("button", { click: () => closeDetails(), "aria-label": "Close the details", title: "Escape" }, "×")),
    html("p", { class: "full-name" }, node.name),
    fieldList("", [...callFields(node), ...costFields(node)]),
    node.layers.map((layer) => [fieldList("Quantization", layerFields(layer)), layer.flag && flags(layer.flag)]),
    fieldList("Tensors", tensorFields(node)),
    fieldList("Options", Object.entries(node.attributes ?? {})),
    fieldList("Where it runs", [...node.places].map(([{ engine }, { part, reason }]) => [engine, part ? `taken, in part ${part}` : `left out: ${reason}`])),
    node.aliases.length > 0 && [html("h3", {}, node.family === "end" ? "Also called" : "Also made from"), list(node.aliases, 4, String)]);
  panel.scrollTop = 0;
}

// A field without a value is left out.
function fieldList(title, fields) {
  const given = fields.filter(([, value]) => value);
  if (!given.length) return null;
  const rows = html("dl", {}), row = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return [title && html("h3", {}, title), rows, showFirst(rows, given, 24, row)];
}

const callFields = (node) => (node.calls ?? []).map(([role, graph]) => [role, graphLink(graphs[graph])]);

function costFields(node) {
  return [
    ["precision", node.precision],
    ["time", hasTime && node.time && `${percent(node.time / totals.time)}, estimated`],
    ["constants", node.bytes && bytes(node.bytes)],
    ["shared", node.sharedBytes && `${bytes(node.sharedBytes)}, counted in another graph`],
    ["multiply-adds", node.multiplyAdds && amount(node.multiplyAdds)],
  ];
}

function layerFields(layer) {
  return [
    ["effect", layer.effect !== null && `${percent(layer.effect)} of the noise`],
    ["signal to noise", decibels(layer.signal_to_noise)],
    ["widened", layer.widened_from && `from ${layer.widened_from} to ${layer.precision}`],
    ["result's scale", layer.scale && scaleText(layer.scale)],
    ["weights' scales", layer.weight_scales && [...new Set(layer.weight_scales.map(scaleText))].join(" to ")],
  ];
}

function tensorFields(node) {
  const tensor = (type, source) => [typeLines(type), source && nodeLink(source)];
  return [
    ...(node.argument ? [[node.argument[0], tensor(node.argument[1], nodes[node.argument[2]])]] : []),
    ...node.operands.map(({ role, type, source }) => [role, tensor(type, source)]),
    ...(node.results ?? []).map((type) => ["result", tensor(type)]),
    ["read by", node.readers.size && nodeLinks([...node.readers].map((reader) => reader.id), 4)],
  ];
}
