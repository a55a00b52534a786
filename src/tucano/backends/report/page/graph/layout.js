// Lays out what is shown of a graph. The graph and each open group are a level, which is laid out
// on its own. An edge passes from level to level through ports, so none is lost at a group's border.
const NODE_WIDTH = 190, NODE_HEIGHT = 44, GROUP_WIDTH = 250, HEADER_HEIGHT = 30;
const KIND_LETTER = 8.8, PADDING = 14, ROW_GAP = 34, PORT_GAP = 18, WIDEST_ROW_GAP = 100;
const DETOUR_LANES = 12, LANE_WIDTH = 7;

// Returns the size, the shown items in reading order, and the links. Each item gets its `box`.
function layOut(graph) {
  const items = [], shownAs = new Map();
  function addLevel(group) {
    const level = { boxes: [], entries: new Map(), exits: new Map(), nets: new Map(), links: [], mostInRow: group.mostInRow };
    for (const item of group.children) {
      items.push(item);
      const width = item.children ? GROUP_WIDTH : Math.max(NODE_WIDTH, kindText(item).length * KIND_LETTER + 2 * PADDING);
      level.boxes.push((item.box = newBox(width, NODE_HEIGHT, { item })));
      if (item.isOpen) item.box.level = addLevel(item);
      else for (const node of item.nodes) shownAs.set(node, item);
    }
    return level;
  }
  graph.box = newBox(0, 0, { level: addLevel(graph) });
  for (const node of graph.nodes) {
    for (const { source, type } of node.operands) {
      if (source && shownAs.get(source) !== shownAs.get(node)) connect(shownAs.get(source), shownAs.get(node), type);
    }
  }
  arrange(graph.box, 0);
  const links = [];
  settle(graph.box.level, 0, 0, links);
  return { width: graph.box.width, height: graph.box.height, items, links };
}

const kindText = (node) => head(node.op, 34);

function connect(source, target, type) {
  function wire(level, from, to) {
    if (!level.nets.has(source)) level.nets.set(source, { source, from, to: new Set(), types: new Set() });
    level.nets.get(source).to.add(to);
    level.nets.get(source).types.add(type.split(" ")[0]);
  }
  function port(ports, height, fields) {
    if (!ports.has(source)) ports.set(source, newBox(0, height, fields));
    return ports.get(source);
  }
  let [from, to] = [source, target];
  while (from.parent !== to.parent) {
    if (from.depth >= to.depth) {
      const { level } = from.parent.box;
      wire(level, from.box, port(level.exits, 0));
      from = from.parent;
    } else {
      const { level } = to.parent.box;
      wire(level, port(level.entries, HEADER_HEIGHT, { into: to.parent.box }), to.box);
      to = to.parent;
    }
  }
  wire(from.parent.box.level, from.box, to.box);
}

// Places the boxes of this box's level within it, and gives it the size that they need.
function arrange(outer, header) {
  const { level } = outer;
  for (const box of level.boxes) if (box.level) arrange(box, HEADER_HEIGHT);
  const rows = makeRows(level), boxes = rows.flat();
  placeRows(rows);
  const left = boxes.reduce((x, box) => Math.min(x, box.x - box.width / 2), boxes[0]?.x ?? 0);
  const inner = greatest(boxes, (box) => box.x + box.width / 2 - left);
  const detours = [...grouped(level.links.filter((link) => link.isDetour), (link) => link.net).values()];
  const lanes = Math.min(detours.length, DETOUR_LANES) * LANE_WIDTH;
  outer.width = Math.max(inner + lanes + 2 * PADDING, GROUP_WIDTH);
  for (const box of boxes) box.x += (outer.width - lanes - inner) / 2 - left;
  detours.forEach((links, i) => links.forEach((link) => (link.lane = outer.width - PADDING - (i % DETOUR_LANES) * LANE_WIDTH)));
  let y = level.entries.size ? 0 : header + PADDING;
  rows.forEach((row, i) => {
    const floor = y + greatest(row, (box) => box.height);
    for (const box of row) Object.assign(box, { y, floor });
    y = floor + (rows[i + 1] ? gapBelow(row, rows[i + 1]) : level.exits.size ? 0 : PADDING);
  });
  outer.height = y;
}

// Edges that go far sideways get more room, or they could not be told apart.
function gapBelow(row, next) {
  const sideways = greatest(row.flatMap((box) => box.down), (link) => Math.abs(link.from.x - link.to.x));
  const isAtBorder = row.every((box) => box.into) || next.every((box) => !box.item && !box.isBend);
  return Math.min((isAtBorder ? PORT_GAP : ROW_GAP) + sideways / 14, WIDEST_ROW_GAP);
}

// Turns places within a level, whose corner is at `left` and `top`, into places in the scene.
function settle(level, left, top, links) {
  for (const link of level.links) {
    const { from, to } = link;
    link.start = { x: left + from.x + portOffset(from, link, "exits"), y: top + from.y + from.height, floor: top + from.floor };
    if (from.into) link.start.y -= from.height;
    link.end = { x: left + to.x + portOffset(to, link, "entries"), y: top + to.y };
    if (link.isDetour) link.lane += left;
    links.push(link);
  }
  for (const box of level.boxes) {
    Object.assign(box, { left: left + box.x - box.width / 2, top: top + box.y });
    Object.assign(box, { right: box.left + box.width, bottom: box.top + box.height });
    if (box.level) settle(box.level, box.left, box.top, links);
  }
}

// The link that this one continues, if it does not start at its source.
function linkBefore({ from, net }) {
  return (from.into ?? from.level?.exits.get(net.source) ?? from).arriving.get(net.source);
}
