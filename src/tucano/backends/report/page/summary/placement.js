// What each engine takes, and why it leaves the rest.
function placementEntry(placement, isFirst) {
  const { engine, operators: offered, parts, left } = placement;
  const taken = offered - sum(left, (row) => row.nodes.length);
  const share = taken === offered ? `all ${counted(offered)}` : `${counted(taken)} of ${counted(offered)}`;
  function showInGraph() {
    colourBy(colourings.find((colouring) => colouring.placement === placement));
    scrollToGraph();
  }
  const reason = (row) => [html("p", {}, html("b", {}, `${counted(row.nodes.length)} ${row.op}`), `: ${row.reason}`), nodeLinks(row.nodes, 1)];
  return html("details", isFirst && left.length ? { open: "" } : {},
    html("summary", {}, html("b", {}, capitalized(engine)), bar(taken / (offered || 1), taken ? `${share}, in ${plural(parts.length, "part")}` : "none")),
    cards(largestFirst(left, (row) => row.nodes.length), 4, reason),
    html("button", { class: "more", click: showInGraph }, "Colour the graph by this"));
}

function placementSection() {
  return operators.length > 0 && facts.placements.length > 0 && section("placement", "Which operators each engine takes",
    facts.placements.map((placement, i) => placementEntry(placement, !i)));
}
