// Where the time and the bytes go, by kind of operator and by node.
function costSection() {
  if (!operators.length) return null;
  const weight = (among) => (hasTime ? shareOf(among, "time") : 0) + shareOf(among, "bytes");
  const ranked = (groups) => largestFirst(groups.map((among) => ({ among, weight: weight(among) })), (row) => row.weight).map((row) => row.among);
  function figures(among) {
    const size = total(among, "bytes"), isShared = !size && total(among, "sharedBytes");
    const time = hasTime ? [bar(shareOf(among, "time"), percent(shareOf(among, "time")))] : [];
    return [...time, bar(shareOf(among, "bytes"), isShared ? "shared" : size && bytes(size))];
  }
  const columns = { ...(hasTime && { time: "figure" }), constants: "figure" };
  const kinds = ranked([...grouped(operators, (node) => node.op).values()]);
  // An open batch changes no share.
  const isOpen = facts.interface.some(({ ends }) => ends.some(([, type, id]) => nodes[id].op === "input" && /,\?|\[\*/.test(type)));
  return section("costs", hasTime ? "Where the time and the bytes go" : "Where the bytes go",
    hasTime && isOpen && [remark("An input has open sizes, so the times and multiply-adds say little. Fix its shape with"), flags("--input NAME=SHAPE")],
    html("div", { id: "kinds" }, table({ operator: "name", count: "figure", ...columns }, kinds, 6,
      (among) => [kindLink(among[0].op), counted(among.length), ...figures(among)])),
    html("div", { id: "heaviest" }, table({ "heaviest nodes": "name", ...columns }, ranked(operators.map((node) => node.nodes)), 6,
      (among) => [nodeLink(among[0]), ...figures(among)])),
    remark(hasTime && `Time is an estimate for ${facts.processor}, not a measurement. An open size counts as one, and a loop's body once. `,
      hasTime && hasForeign && "Custom and TensorFlow ops count only by the size of their tensors. ", "A constant counts for its first reader."));
}
