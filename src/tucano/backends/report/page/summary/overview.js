// The top of the summary, and the notes at its end.
const FORMATS = {
  tflite: ".tflite", c_array: "C array", graphdef: "GraphDef", saved_model: "SavedModel", keras: "Keras", onnx: "ONNX", dot: "Graphviz",
};
const formatName = (file) => FORMATS[file.format] ?? file.format;
const notesOf = (...kinds) => facts.notes.filter((note) => kinds.includes(note.kind));

function provenance() {
  const { file, source, target } = facts;
  if (source) {
    const form = ["graphdef", "saved_model"].includes(file.format) ? " An operator in capitals may be several of TensorFlow's nodes in the file." : "";
    return `Converted from ${source.name} (${formatName(source)}, ${bytes(source.bytes)})${target ? ` for ${target}` : ""}.${form}`;
  }
  if (file.format === "tflite") return "The file as it is stored.";
  return `${formatName(file)}, shown ${target ? "as a .tflite with the default settings would have it" : "as far as it converts"}.`;
}

function heading() {
  return html("header", {},
    html("h1", {}, facts.file.name.split(/(?=[_.])/).map((part) => [part, html("wbr", {})])),
    html("button", { id: "to-graph", click: () => (scrollToGraph(), focusItem(null)) }, "Graph ↓"),
    remark(provenance()));
}

function tiles() {
  const tile = (id, figure, caption) => html("div", { id }, html("b", {}, figure), caption);
  const { release, culprit } = facts.runtime, arena = facts.memory?.arena;
  const signatures = facts.interface.length;
  const work = !hasForeign ? amount(totals.multiplyAdds) : totals.multiplyAdds ? `≥ ${amount(totals.multiplyAdds)}` : "?";
  return [
    html("div", { class: "tiles" },
      tile("file-bytes", bytes(facts.file.bytes), ["tflite", "c_array"].includes(facts.file.format) ? "in all" : `as ${formatName(facts.file)}`),
      tile("constant-bytes", bytes(totals.bytes), "of constants"),
      tile("operator-count", counted(operators.length), operators.length === 1 ? "operator" : "operators"),
      arena ? tile("arena-bytes", bytes(arena), "of arena") : tile("multiply-adds", work, "multiply-adds")),
    remark(
      signatures > 1 && `These count ${signatures} signatures together, and what they share once. `,
      release && `Needs runtime ${release} or later${culprit ? `, for ${culprit}` : ""}. `,
      Object.entries(facts.needs).map(([need, kinds]) => `Needs ${need}, for ${kinds.join(", ")}. `)),
  ];
}

// A source node may have become several operators, or none.
function noteEntry({ text, count, origins }) {
  const places = origins.flatMap(([name, made]) => (made.length ? made.map((id) => ({ name, node: nodes[id] })) : [{ name }]));
  const [first, ...lines] = text.split("\n");
  return [
    html("p", {}, first, count > 1 && html("span", { class: "count" }, ` ×${counted(count)}`)),
    lines.length > 0 && html("pre", {}, lines.map((line) => line.trim()).join("\n")),
    list(places, 1, ({ name, node }) => (node ? nodeLink(node, name) : clipped(name))),
  ];
}

const cards = (entries, first, draw) => html("div", { class: "cards" }, list(entries, first, draw));

function warningSection() {
  const warnings = notesOf("warning");
  return warnings.length > 0 && section("warnings", `⚠ ${plural(warnings.length, "warning")}`, cards(warnings, 4, noteEntry));
}

function adviceSection() {
  const entry = (advice) => [
    html("p", {}, html("b", {}, advice.finding), " ", advice.effect), flags(advice.flags), nodeLinks(advice.nodes),
  ];
  return facts.advice.length > 0 && section("advice", "What to change", cards(facts.advice, Infinity, entry));
}

function interfaceSection() {
  const cells = ([name, type, id]) => [nodeLink(nodes[id], name), typeLines(type)];
  const signature = ({ key, ends }) => table({ [key ?? "no signature"]: "name", type: "figure" }, ends, 8, cells);
  return section("interface", "Inputs and outputs", list(facts.interface, 3, signature));
}

function noteSections() {
  const notices = notesOf("notice");
  const steps = { skipped: "Left as it was", decomposed: "Written with other operators", rewritten: "Rewritten" };
  const done = Object.entries(steps).filter(([kind]) => notesOf(kind).length)
    .map(([kind, title]) => [html("h3", {}, title), cards(notesOf(kind), 4, noteEntry)]);
  return [
    notices.length > 0 && section("notices", "Notes", cards(notices, 6, noteEntry)),
    facts.source && section("conversion", "What the conversion did", done.length ? done : remark("Nothing was rewritten.")),
  ];
}
