// The live bytes at each operator, under the arena's line.
function memorySection() {
  if (!facts.memory) return null;
  const { steps, arena, peak: tensors } = facts.memory;
  const [[peakId, peak]] = largestFirst(steps, ([, live]) => live);
  const points = steps.map(([id, value]) => ({
    value, node: nodes[id], name: nodes[id].name, text: `${bytes(value)} ${nodes[id].op}`, mark: value === peak ? "worst" : "",
  }));
  return section("memory", "Memory",
    html("p", {}, `At the peak, in ${nodes[peakId].op}, tensors take ${counted(peak)} bytes. `,
      arena && `The arena has ${counted(arena)}, with Micro's records and any state.`),
    plot({ id: "live-bytes", title: "Live bytes", points, high: Math.max(arena ?? 0, peak), format: bytes, ceiling: arena }),
    plotKey({ hatched: "the peak", ceiling: arena && "the arena" }),
    table({ "live at the peak": "name", bytes: "figure" }, tensors, Infinity,
      ([id, type, size]) => [[nodes[id] && nodeLink(nodes[id]), html("small", {}, type)], counted(size)]));
}
