// Links into the graph. They go by a node's number, never by its name.
const addressOf = (fields) => `#${new URLSearchParams(fields)}`;
const nodeAddress = (node) => addressOf({ node: node.id });

function nodeLink(node, name = node.name) {
  return html("a", { class: "node-link", href: nodeAddress(node) }, html("b", {}, node.op), " ", clipped(firstName(name)));
}

const nodeLinks = (ids, first = 2) => list(ids, first, (id) => nodeLink(nodes[id]));
const graphLink = (graph) => html("a", { href: addressOf({ graph: graph.id }) }, clipped(graph.name));
const kindLink = (kind) => html("a", { href: addressOf({ search: kind, by: "kind" }) }, kind);
