// The facts, with numbers resolved to objects. An item is a node or a group, and has its `nodes`.
const facts = JSON.parse(byId("data").textContent);
const { nodes, graphs } = facts;
const operators = nodes.filter((node) => node.isOperator);
// The work of custom and TensorFlow ops is not known.
const hasForeign = operators.some((node) => node.family === "foreign");
// Time is estimated only for what LiteRT runs.
const hasTime = Boolean(facts.processor);
const layers = facts.quantization?.layers ?? [];

const sum = (entries, measure) => entries.reduce((total, entry) => total + (measure(entry) || 0), 0);
const greatest = (entries, measure) => entries.reduce((most, entry) => Math.max(most, measure(entry) || 0), 0);
const largestFirst = (entries, measure) => [...entries].sort((a, b) => (measure(b) || 0) - (measure(a) || 0));
const total = (among, field) => sum(among, (node) => node[field]);
const totals = Object.fromEntries(["bytes", "multiplyAdds", "time"].map((field) => [field, total(nodes, field)]));
const shareOf = (among, field) => total(among, field) / (totals[field] || 1);

function grouped(entries, keyOf) {
  const groups = new Map();
  for (const entry of entries) {
    const key = keyOf(entry);
    if (groups.has(key)) groups.get(key).push(entry);
    else groups.set(key, [entry]);
  }
  return groups;
}

function adoptChildren(parent, graph) {
  parent.children = parent.children.map((child) => (typeof child === "number" ? nodes[child] : child));
  for (const item of parent.children) {
    Object.assign(item, { parent, graph, depth: parent.depth + 1 });
    if (item.children) {
      graph.groups.push(item);
      adoptChildren(item, graph);
    } else item.nodes = [item];
  }
  parent.nodes = parent.children.flatMap((item) => item.nodes);
}

// The groups around an item, the outermost first.
const enclosing = (item) => (item.parent === item.graph ? [] : [...enclosing(item.parent), item.parent]);

graphs.forEach((graph, id) => adoptChildren(Object.assign(graph, { id, depth: 0, groups: [] }), graph));
nodes.forEach((node, id) => {
  Object.assign(node, { id, readers: new Set(), layers: [], places: new Map() });
  node.operands = node.operands.map(([role, type, source]) => ({ role, type, source: nodes[source] }));
  for (const { source } of node.operands) source?.readers.add(node);
});
for (const layer of layers) {
  layer.name = layer.node;
  layer.node = nodes[layer.nodes.at(-1)];
  layer.node?.layers.push(layer);
}
for (const placement of facts.placements) {
  placement.parts.forEach((part, i) => part.forEach((id) => nodes[id].places.set(placement, { part: i + 1 })));
  for (const { reason, nodes: left } of placement.left) left.forEach((id) => nodes[id].places.set(placement, { reason }));
}
