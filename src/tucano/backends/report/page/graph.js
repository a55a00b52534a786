// The layout recurses along chains, and would overflow the stack, so a longer graph is shown in parts.
const PART_SIZE = 1000;
const NODE_HEIGHT = 36;
// An edge that spans more nodes than this is drawn as a curve, without room being made for it.
const LONGEST_ROUTED = 60;

const parts = facts.graphs.flatMap(({ name, nodes }, graph) =>
  Array.from({ length: Math.ceil(nodes.length / PART_SIZE) || 1 }, (_, i) => {
    const first = i * PART_SIZE, shown = nodes.slice(first, first + PART_SIZE);
    const span = nodes.length > PART_SIZE ? `, ${first + 1} to ${first + shown.length}` : "";
    return { title: name + span, graph, first, nodes: shown };
  }),
);
const allNodes = parts.flatMap((part) => part.nodes.map((node) => Object.assign(node, { part })));
const view = { x: 0, y: 0, scale: 1, part: null, selected: null, matches: [], next: 0 };

function layOut(part) {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 24, ranksep: 34 });
  part.edges = [];
  part.nodes.forEach((node, i) => {
    const width = Math.max(tail(node.op, 34).length * 8.2, tail(node.name, 30).length * 5.8) + 20;
    graph.setNode(String(i), (node.box = { width, height: NODE_HEIGHT }));
    for (const [source, type] of new Map(node.from)) {
      const from = source - part.first, route = {};
      if (from < 0) continue;
      const repeated = part.nodes[from].routed > 1 && i - from > LONGEST_ROUTED;
      part.nodes[from].routed = (part.nodes[from].routed || 0) + 1;
      if (!repeated) graph.setEdge(String(from), String(i), route);
      part.edges.push({ from: part.nodes[from].box, to: node.box, route, type });
    }
  });
  if (part.nodes.length > 400) graph.graph().ranker = "tight-tree";
  if (part.nodes.length) dagre.layout(graph);
  part.size = graph.graph();
}

function drawEdge({ from, to, route, type }) {
  const start = { x: from.x, y: from.y + NODE_HEIGHT / 2 }, end = { x: to.x, y: to.y - NODE_HEIGHT / 2 };
  const points = route.points || [start, { x: Math.max(from.x, to.x) + 400, y: (from.y + to.y) / 2 }, end];
  const bends = points.slice(1, -1).map((p, i) => {
    const next = points[i + 2], share = i === points.length - 3 ? 1 : 0.5;
    return `Q${p.x} ${p.y} ${p.x + (next.x - p.x) * share} ${p.y + (next.y - p.y) * share}`;
  });
  const path = svg("path", { class: "edge", d: `M${points[0].x} ${points[0].y}${bends.join("")}` });
  if (from.labelled) return path;
  from.labelled = true;
  return [path, svg("text", { class: "shape", x: start.x + 7, y: start.y + 13 }, type)];
}

function drawNode(node) {
  const { x, y, width, height } = node.box;
  const fill = facts.colours[node.family], rx = node.family === "end" ? height / 2 : 5;
  return (node.element = svg("g", { class: "node", transform: `translate(${x} ${y})` },
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx, fill }),
    svg("text", { class: "op", y: -2 }, tail(node.op, 34)),
    svg("text", { class: "name", y: 11 }, tail(node.name, 30))));
}

function showPart(part) {
  if (view.part === part) return;
  if (!part.element) {
    layOut(part);
    part.element = svg("g", {}, part.edges.flatMap(drawEdge), part.nodes.map(drawNode));
  }
  view.part = part;
  byId("part").selectedIndex = parts.indexOf(part);
  byId("scene").replaceChildren(part.element);
  markMatches();
  const { width } = byId("canvas").getBoundingClientRect();
  const top = part.nodes.reduce((best, { box }) => (box.y < best.y ? box : best), { x: 0, y: Infinity });
  move(width / 2 - (part.size.width < width ? part.size.width / 2 : top.x), 20, 1);
}

function move(x, y, scale) {
  Object.assign(view, { x, y, scale });
  byId("scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  byId("scene").classList.toggle("far", scale < 0.3);
}

function zoom(factor, event) {
  const frame = byId("canvas").getBoundingClientRect();
  const x = event ? event.clientX - frame.left : frame.width / 2;
  const y = event ? event.clientY - frame.top : frame.height / 2;
  const scale = Math.min(Math.max(view.scale * factor, 0.002), 4), change = scale / view.scale;
  move(x - (x - view.x) * change, y - (y - view.y) * change, scale);
}

function fit() {
  const frame = byId("canvas").getBoundingClientRect(), { width = 1, height = 1 } = view.part.size;
  const scale = Math.min((frame.width - 30) / width, (frame.height - 30) / height, 1);
  move((frame.width - width * scale) / 2, 15, scale);
}

function select(node) {
  view.selected?.element.classList.remove("selected");
  view.selected = node;
  byId("details").hidden = !node;
  if (!node) return;
  node.element.classList.add("selected");
  const open = (graph) => () => (select(null), showPart(parts.find((part) => part.graph === graph)));
  const rows = [
    ...node.details,
    ...(node.subgraphs || []).map(([role, graph]) => [role, html("a", { click: open(graph) }, facts.graphs[graph].name)]),
    ...(node.bytes ? [["constants", amount(node.bytes, "B")]] : []),
    ...(node.multiplyAdds ? [["multiply-adds", amount(node.multiplyAdds)]] : []),
    ...(node.origins?.length > 1 ? [["made from", node.origins.map((name) => html("div", {}, name))]] : []),
  ];
  byId("details").replaceChildren(html("h2", {}, node.op), html("p", {}, node.name), table([], rows));
}

function reveal(node) {
  showPart(node.part);
  select(node);
  const { width, height } = byId("canvas").getBoundingClientRect();
  move(width / 3 - node.box.x, height / 2 - node.box.y, 1);
}

function markMatches() {
  const matches = new Set(view.matches);
  for (const node of view.part.nodes) node.element.classList.toggle("match", matches.has(node));
}

function search() {
  const text = byId("search").value.trim().toLowerCase();
  const has = (node) => [node.op, node.name, ...(node.origins || [])].some((s) => s.toLowerCase().includes(text));
  Object.assign(view, { matches: text ? allNodes.filter(has) : [], next: 0 });
  byId("matches").textContent = text ? "no match" : "";
  markMatches();
  nextMatch();
}

function nextMatch() {
  if (!view.matches.length) return;
  const index = view.next++ % view.matches.length;
  byId("matches").textContent = `${index + 1} of ${view.matches.length}`;
  reveal(view.matches[index]);
}

function drag(down) {
  const from = { ...view };
  const follow = (event) => move(from.x + event.clientX - down.clientX, from.y + event.clientY - down.clientY, view.scale);
  addEventListener("pointermove", follow);
  addEventListener("pointerup", (up) => {
    removeEventListener("pointermove", follow);
    if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 4) return;
    const element = down.target.closest(".node");
    select(view.part.nodes.find((node) => node.element === element));
  }, { once: true });
}

fill(byId("part"), { change: (event) => (select(null), showPart(parts[event.target.selectedIndex])) },
  parts.map((part) => html("option", {}, part.title)));
fill(byId("search"), { input: search, keydown: (event) => event.key === "Enter" && nextMatch() }, []);
fill(byId("canvas"), {
  pointerdown: drag,
  wheel(event) {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 300), event);
    else move(view.x - event.deltaX, view.y - event.deltaY, view.scale);
  },
}, []);
byId("zoom-in").onclick = () => zoom(1.4);
byId("zoom-out").onclick = () => zoom(1 / 1.4);
byId("fit").onclick = fit;
