// Which graph is shown, which of its groups are open, and what is selected.
const MOST_NODES_UNFOLDED = 60, LEGIBLE_SCALE = 0.45, COMFORTABLE_SCALE = 0.8, MOST_IN_WRAPPED_ROW = 6;

// `traced` holds the links to and from the selected node.
const view = { graph: null, layout: null, look: null, selected: null, traced: new Set(), openedFrom: null };

function showGraph(graph) {
  if (graph === view.graph) return;
  if (view.graph) view.graph.lastView = [camera.x, camera.y, camera.scale];
  view.graph = graph;
  byId("graph").selectedIndex = graph.id;
  byId("open-all").hidden = byId("fold-all").hidden = !graph.groups.length;
  byId("callers").hidden = !graph.callers.length;
  refill(byId("callers"), "Called by", html("div", {}, nodeLinks(graph.callers, 1)));
  if (!graph.lastView) for (const group of graph.groups) group.isOpen = graph.nodes.length <= MOST_NODES_UNFOLDED;
  updateLayout();
  if (graph.lastView) moveCamera(...graph.lastView);
  else showStart();
}

// The caller moves the camera, which draws.
function updateLayout() {
  view.layout = layOut(view.graph);
  setShapes(shapesOf(view.layout));
  updateColours();
  traceSelection();
}

function updateColours() {
  const { look, legend } = colourings[byId("colouring").selectedIndex].prepare(view.layout.items);
  view.look = look;
  showLegend(legend);
  measureCanvas();
}

function colourBy(colouring) {
  byId("colouring").selectedIndex = colourings.indexOf(colouring);
  updateColours();
  eraseShapes();
  drawView();
}

function fittingScale() {
  return Math.min((camera.width - MARGIN) / view.layout.width, (camera.height - MARGIN) / view.layout.height, 1);
}

function showTop(scale) {
  const { width, items } = view.layout;
  const [first] = largestFirst(items.filter((item) => !item.isOpen), (item) => -item.box.top);
  const middle = width * scale <= camera.width || !first ? width / 2 : first.box.left + first.box.width / 2;
  moveCamera(camera.width / 2 - middle * scale, MARGIN / 2, scale);
}

const showStart = () => showTop(fittingScale() > 0.8 * COMFORTABLE_SCALE ? fittingScale() : COMFORTABLE_SCALE);

// Closes groups from the inside out until the whole can be read, and then wraps rows if that helps.
function fit() {
  if (view.graph.mostInRow) wrapRows(undefined);
  const openGroups = () => view.layout.items.filter((item) => item.isOpen);
  while (fittingScale() < LEGIBLE_SCALE && openGroups().length) {
    const deepest = greatest(openGroups(), (group) => group.depth);
    for (const group of view.graph.groups) if (group.depth >= deepest) group.isOpen = false;
    updateLayout();
  }
  if (fittingScale() < LEGIBLE_SCALE) {
    const limits = [undefined, ...Array.from({ length: MOST_IN_WRAPPED_ROW }, (_, i) => MOST_IN_WRAPPED_ROW - i)];
    const tried = limits.map((limit) => (wrapRows(limit), { limit, scale: fittingScale() }));
    wrapRows(largestFirst(tried, ({ scale }) => scale)[0].limit);
  }
  showTop(Math.max(fittingScale(), SMALLEST_SCALE));
}

// Of the graph's top level.
function wrapRows(mostInRow) {
  view.graph.mostInRow = mostInRow;
  updateLayout();
}

function setAllOpen(isOpen) {
  for (const group of view.graph.groups) group.isOpen = isOpen;
  wrapRows(undefined);
  if (isOpen && view.selected) centreOn(view.selected.shape);
  else showStart();
}

// The group's title stays where it is on the screen.
function toggleGroup(group) {
  const before = group.box, middle = (box) => box.left + box.width / 2;
  group.isOpen = !group.isOpen;
  updateLayout();
  pan((middle(before) - middle(group.box)) * camera.scale, (before.top - group.box.top) * camera.scale);
  focusItem(group);
}

// The node itself, or the closed group that hides it.
const shownAs = (node) => enclosing(node).find((group) => !group.isOpen) ?? node;

function traceSelection() {
  view.traced.clear();
  if (view.selected?.graph !== view.graph) return;
  const item = shownAs(view.selected);
  for (const link of view.layout.links) if (link.net.source === item) view.traced.add(link);
  for (let link of item.box.arriving.values()) for (; link; link = linkBefore(link)) view.traced.add(link);
}

function markShape(shape) {
  const { item, link } = shape, { classList } = camera.drawn.get(shape);
  if (link) classList.toggle("traced", view.traced.has(link));
  if (!item) return;
  classList.toggle("selected", Boolean(view.selected) && item === shownAs(view.selected));
  classList.toggle("match", !item.isOpen && finder.marked.has(item));
}

function select(node) {
  view.selected = node;
  showDetails(node);
  measureCanvas();
  traceSelection();
  for (const shape of camera.drawn.keys()) markShape(shape);
}

function reveal(node, { keepsZoom = false } = {}) {
  const { scale } = camera;
  showGraph(node.graph);
  const closed = enclosing(node).filter((group) => !group.isOpen);
  for (const group of closed) group.isOpen = true;
  if (closed.length) updateLayout();
  select(node);
  centreOn(node.shape, keepsZoom ? scale : Math.max(camera.scale, COMFORTABLE_SCALE));
}

// What a click, a tap or Enter does.
function activate(item) {
  if (item.children) return toggleGroup(item);
  view.openedFrom = null;
  visit(nodeAddress(item));
  select(item);
  focusItem(item);
}

// `link` takes the focus, in place of the node.
function closeDetails(link) {
  const node = view.selected;
  if (!node) return;
  visit(addressOf({ graph: view.graph.id }));
  select(null);
  if (link) link.focus();
  else if (byId("stage").contains(document.activeElement) || document.activeElement === document.body) focusItem(shownAs(node));
}

// Without an item, the canvas takes the focus.
function focusItem(item) {
  if (item) bringIntoView(item.shape);
  (camera.drawn.get(item?.shape) ?? byId("canvas")).focus({ preventScroll: true });
}

function listenToToolbars() {
  function chooseGraph(event) {
    visit(addressOf({ graph: event.target.selectedIndex }));
    showAddress();
  }
  fill(byId("graph"), { change: chooseGraph }, graphs.map((graph) => html("option", {}, tail(graph.name, 60))));
  byId("graph").hidden = graphs.length < 2;
  fill(byId("colouring"), { change: (event) => colourBy(colourings[event.target.selectedIndex]) },
    colourings.map(({ title }) => html("option", { value: title }, `Colour: ${title}`)));
  const actions = {
    "open-all": () => setAllOpen(true), "fold-all": () => setAllOpen(false),
    "zoom-in": () => zoom(1.4), "zoom-out": () => zoom(1 / 1.4), fit,
    "to-summary": () => (view.openedFrom ?? byId("summary")).scrollIntoView({ block: view.openedFrom ? "center" : "start" }),
  };
  for (const [id, click] of Object.entries(actions)) fill(byId(id), { click });
  new ResizeObserver(() => (measureCanvas(), drawView())).observe(byId("window"));
}
