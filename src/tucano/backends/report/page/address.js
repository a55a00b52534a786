// The address says what is selected, so that Back works and a selection can be passed on.
function visit(address, { replaces = false } = {}) {
  if (address !== location.hash) history[replaces ? "replaceState" : "pushState"]({ isVisited: true }, "", address);
}

function showAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const numbered = (entries, field) => (/^\d+$/.test(fields.get(field)) ? entries[Number(fields.get(field))] : undefined);
  const node = numbered(nodes, "node");
  if (node) reveal(node);
  else if (fields.has("search")) searchFor(fields.get("search"), fields.get("by"));
  else {
    select(null);
    showGraph(numbered(graphs, "graph") ?? graphs[0]);
  }
}

// On a narrow screen, the graph is below the summary.
const scrollToGraph = () => byId("viewer").scrollIntoView();

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  view.openedFrom = byId("summary").contains(link) ? link : null;
  visit(link.hash);
  showAddress();
  scrollToGraph();
  focusItem(view.selected);
}

function listenToAddress() {
  addEventListener("click", followLink);
  addEventListener("popstate", (event) => {
    showAddress();
    // The browser scrolls back by itself to where an earlier entry was left.
    if (location.hash && !event.state) scrollToGraph();
  });
}
