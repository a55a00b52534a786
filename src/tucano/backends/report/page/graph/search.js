// Finds nodes in all graphs, and steps through them in either direction at the same zoom.
// `marked` holds the matches and the groups around them.
const finder = { matches: [], marked: new Set(), index: 0, address: null };

function findNodes(text, by) {
  const has = (name) => name.toLowerCase().includes(text);
  const isKind = (node) => node.op.toLowerCase() === text;
  // A whole kind stands for itself alone: CONV_2D does not find DEPTHWISE_CONV_2D.
  const hasKind = nodes.some(isKind) ? isKind : (node) => has(node.op);
  const hasName = (node) => has(node.name) || node.aliases.some(has);
  return nodes.filter((node) => (by !== "name" && hasKind(node)) || (by !== "kind" && hasName(node)));
}

function updateMatches() {
  const text = byId("search").value.trim().toLowerCase();
  finder.matches = text ? findNodes(text, byId("search-by").value) : [];
  finder.marked = new Set(finder.matches.flatMap((node) => [node, ...enclosing(node)]));
  byId("matches").textContent = text ? "no match" : "";
  byId("previous").disabled = byId("next").disabled = !finder.matches.length;
  for (const shape of camera.drawn.keys()) markShape(shape);
}

function showMatch(index, options) {
  const { length } = finder.matches;
  if (!length) return;
  finder.index = (index + length) % length;
  byId("matches").textContent = `${counted(finder.index + 1)} of ${counted(length)}`;
  reveal(finder.matches[finder.index], options);
}

// A whole search is one entry of the browser's history.
function goToMatch(index) {
  if (!finder.matches.length) return;
  view.openedFrom = null;
  showMatch(index, { keepsZoom: true });
  visit(nodeAddress(view.selected), { replaces: location.hash === finder.address });
  finder.address = location.hash;
}

// For an address that holds a search.
function searchFor(text, by) {
  byId("search").value = text;
  byId("search-by").value = by === "name" || by === "kind" ? by : "any";
  updateMatches();
  showMatch(0);
}

function listenToSearch() {
  const step = (by) => goToMatch(finder.index + by);
  function restart() {
    updateMatches();
    goToMatch(Math.max(finder.matches.findIndex((node) => node.graph === view.graph), 0));
  }
  fill(byId("search"), { input: restart, keydown: (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1) });
  fill(byId("search-by"), { change: restart });
  fill(byId("previous"), { click: () => step(-1) });
  fill(byId("next"), { click: () => step(1) });
  updateMatches();
}
