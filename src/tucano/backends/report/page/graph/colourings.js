// What the graph can be coloured by. Each colouring also writes its value on the nodes, so hue is
// never the only sign. `prepare` takes the shown items, and returns their look and the legend.
const HEAT_STEPS = [0.03, 0.1, 0.3, 0.6];
const FAMILIES = {
  layer: ["layer", "blue"], pool: ["pool", "green"], arithmetic: ["arithmetic", "yellow"],
  function: ["function", "pink"], coding: ["conversion", "purple"], control: ["control", "orange"],
  foreign: ["custom", "alarm"], data: ["data", "grey"],
};
const PRECISION_TONES = {
  float: "orange", float16: "yellow", dynamic: "green", "weight-only": "green", int4: "pink",
  int8: "blue", uint8: "blue", int16x8: "purple",
};

// `classOf` gives a node's label and tone, and optionally a closer `tag`.
function byClass(title, classOf, groupTag) {
  function prepare() {
    const classesOf = (among) => largestFirst([...grouped(among.filter((node) => node.isOperator), (node) => classOf(node).label).values()], (same) => same.length)
      .map((same) => ({ ...classOf(same[0]), count: same.length }));
    function look(item) {
      if (!item.children) return item.isOperator ? { tag: classOf(item).label, ...classOf(item) } : {};
      const mix = classesOf(item.nodes);
      return { mix, tag: mix.length ? groupTag(mix) : "" };
    }
    return { look, legend: classesOf(view.graph.nodes) };
  }
  return { title, prepare };
}

// The steps follow the largest figure among the nodes and the closed groups.
function byAmount(title, measure, format, caption) {
  function prepare(items) {
    const amountOf = (item) => sum(item.nodes, measure);
    const most = greatest(items.filter((item) => !item.isOpen), amountOf);
    function look(item) {
      const value = amountOf(item), step = HEAT_STEPS.filter((share) => value >= share * most).length;
      return value ? { tone: `heat${step}`, tag: format(value) } : {};
    }
    const steps = HEAT_STEPS.map((share, i) => ({ label: `${format(share * most)}+`, tone: `heat${i + 1}` }));
    return { look, legend: [{ label: most ? caption : `${caption}: none` }, ...(most ? steps : [])] };
  }
  return { title, prepare };
}

function byPlace(placement) {
  function classOf(node) {
    const place = node.places.get(placement);
    if (!place) return { label: "not run on its own", tone: "grey", tag: "" };
    return place.part ? { label: "taken", tone: "blue", tag: `part ${place.part}` } : { label: "left out", tone: "alarm" };
  }
  function groupTag(mix) {
    const left = mix.find(({ label }) => label === "left out");
    return left ? `${counted(left.count)} left out` : mix[0].label;
  }
  return { ...byClass(`place on ${placement.engine}`, classOf, groupTag), placement };
}

const colourings = [
  byClass("kind", (node) => ({ label: FAMILIES[node.family][0], tone: FAMILIES[node.family][1], tag: "" }), () => ""),
  ...(hasTime ? [byAmount("time", (node) => node.time / totals.time, percent, "estimated time")] : []),
  byAmount("bytes", (node) => node.bytes + node.sharedBytes, bytes, "constants"),
  byClass("precision", (node) => ({ label: node.precision, tone: PRECISION_TONES[node.precision] ?? "grey" }),
    (mix) => (mix.length > 1 ? `${mix[0].label} +${mix.length - 1}` : mix[0].label)),
  ...(layers.some((layer) => layer.effect) ? [byAmount("noise", (node) => total(node.layers, "effect"), percent, "share of the noise")] : []),
  ...facts.placements.map(byPlace),
];

function showLegend(legend) {
  refill(byId("legend"), legend.map(({ label, tone }) => html("li", {}, tone && html("i", { class: tone }), label)));
}
