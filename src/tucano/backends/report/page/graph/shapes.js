// What a layout is drawn with. A shape has its bounds, a layer, and a function that makes its element.
const ARROW = "m-3.5 -5.5l3.5 5.5l3.5 -5.5", NARROWEST_LETTER = 4, TAG_GAP = 8;
// As in graph.css.
const NAME_FONT = "11px system-ui, sans-serif", TAG_FONT = `600 ${NAME_FONT}`, TITLE_FONT = "600 12px system-ui, sans-serif";
const ruler = Object.assign(html("canvas", {}).getContext("2d"), { textRendering: "geometricPrecision" });

function textWidth(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

// The longest text that fits, of those that `cut` makes for a number of letters.
function fitted(cut, font, room) {
  let letters = Math.ceil(room / NARROWEST_LETTER);
  for (let width; letters > 1 && (width = textWidth(cut(letters), font)) > room;) {
    letters = Math.max(Math.floor((Math.min(letters, cut(letters).length) * room) / width), 1);
  }
  return cut(letters);
}

function shapesOf({ items, links }) {
  const shapes = [], labelled = new Set();
  for (const item of items) {
    const { left, top, right, bottom, width, height } = item.box;
    const drawFrame = () => svg("rect", { class: "frame", x: left, y: top, width, height, rx: 8 });
    if (item.isOpen) shapes.push({ left, top, right, bottom, layer: "frames", draw: drawFrame });
    item.shape = { left, top, right, bottom: item.isOpen ? top + HEADER_HEIGHT : bottom, layer: "items", item, draw: () => drawItem(item) };
    shapes.push(item.shape);
  }
  for (const link of links) {
    const { start, end, net } = link, xs = [start.x, end.x, link.lane ?? end.x];
    const bounds = { left: Math.min(...xs), right: Math.max(...xs), top: start.y, bottom: end.y };
    shapes.push({ ...bounds, layer: "edges", link, draw: () => svg("path", { class: "edge", d: pathOf(link) }) });
    if (link.from !== net.source.box || net.types.size > 1 || labelled.has(net)) continue;
    labelled.add(net);
    const draw = () => svg("text", { class: "type", x: start.x + 7, y: start.y + 13 }, head([...net.types][0], 30));
    shapes.push({ left: start.x, right: start.x + NODE_WIDTH, top: start.y, bottom: start.y + 16, layer: "items", draw });
  }
  return shapes;
}

function pathOf({ start, end, lane, isDetour, to }) {
  const curve = (x, y, toX, toY) => `C${x} ${(y + toY) / 2} ${toX} ${(y + toY) / 2} ${toX} ${toY}`;
  const arrives = to.item && !to.level, last = end.y - (arrives ? 6 : 0);
  const way = isDetour ? `v8H${lane}V${end.y - 12}H${end.x}` : curve(start.x, start.floor, end.x, last);
  return `M${start.x} ${start.y}V${start.floor}${way}V${end.y}${arrives ? ARROW : ""}`;
}

function drawItem(item) {
  const look = view.look(item), { left, top } = item.box;
  const element = svg("g", { transform: `translate(${left} ${top})`, tabindex: -1, role: "button" },
    item.isOpen ? drawHeader(item) : item.children ? drawGroup(item, look) : drawNode(item, look));
  if (item.children) fill(element, { class: item.isOpen ? "group open" : "group", "aria-expanded": Boolean(item.isOpen) });
  else fill(element, { class: "node", "data-node": item.id });
  const label = `${item.op ?? "group"} ${item.name}${look.tag ? `, ${look.tag}` : ""}`;
  return Object.assign(fill(element, { "aria-label": label }, svg("title", {}, label)), { item });
}

// The second line: a name that gives way to the figure beside it.
function drawCaption(name, tag = "", width, inset) {
  const room = width - 2 * inset - (tag && textWidth(tag, TAG_FONT) + TAG_GAP);
  return [
    svg("text", { class: "name", x: inset, y: 33 }, fitted((letters) => tail(name, letters), NAME_FONT, room)),
    tag && svg("text", { class: "tag", x: width - inset, y: 33 }, tag),
  ];
}

function drawNode(node, { tone = "plain", tag }) {
  const { width, height } = node.box, isEnd = node.family === "end", inset = isEnd ? 18 : 10;
  return [
    svg("rect", { class: `face ${tone}`, width, height, rx: isEnd ? height / 2 : 5 }),
    svg("text", { class: "kind", x: inset, y: 18 }, kindText(node), node.calls?.length > 0 && " →"),
    drawCaption(firstName(node.name), tag, width, inset),
  ];
}

// A stretch is named by its first and last item, which then share the room.
function shortTitle(name, letters) {
  const [first, last] = name.split(" … ");
  if (!last || name.length <= letters || letters < 8) return head(name, letters);
  const start = first.slice(0, Math.max(letters / 2 - 1, letters - last.length - 3));
  return `${start} … ${head(last, letters - start.length - 3)}`;
}

const groupTitle = ({ name }, width) => fitted((letters) => shortTitle(name, letters), TITLE_FONT, width - 36);

// A closed group looks like a stack. Its strip shows the mix of what it holds.
function drawGroup(group, { tone = "plain", tag, mix = [] }) {
  const { width, height } = group.box, count = total(group.nodes, "isOperator");
  let x = 10;
  const strip = mix.map((part) => {
    const share = ((width - 20) * part.count) / count;
    return svg("rect", { class: `strip ${part.tone}`, x: (x += share) - share, y: height - 7, width: share, height: 4 });
  });
  return [
    svg("rect", { class: "stack", x: 4, y: 3, width, height, rx: 7 }),
    svg("rect", { class: `face ${tone}`, width, height, rx: 7 }),
    svg("text", { class: "title", x: 10, y: 17 }, `▸ ${groupTitle(group, width)}`),
    svg("g", { transform: "translate(0 -2)" }, drawCaption(count ? plural(count, "operator") : plural(group.nodes.length, "tensor"), tag, width, 10)),
    strip,
  ];
}

function drawHeader(group) {
  const { width } = group.box;
  return [
    svg("rect", { class: "face", width, height: HEADER_HEIGHT - 4, rx: 7 }),
    svg("text", { class: "title", x: width / 2, y: 17 }, `▾ ${groupTitle(group, width)}`),
  ];
}
