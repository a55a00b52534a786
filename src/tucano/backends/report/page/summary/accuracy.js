// What quantization did to the outputs, and which layers are the cause.
const BLAMED_LAYERS = 3, LEAST_BLAMED_SHARE = 0.05;

function accuracySections() {
  const report = facts.quantization;
  if (!report) return null;
  const samples = report.held_out ? `${counted(report.judged_samples)} of ${plural(report.samples, "sample")}, which the fitting did not use`
    : `the ${plural(report.samples, "sample")} that it was fitted to`;
  return [
    section("accuracy", "Accuracy", outputTable(report),
      remark(`Measured against the float model, on ${samples}. `, report.method && `Method: ${report.method}. `,
        report.metric !== null && `Your metric gives ${report.metric.toPrecision(4)}.`),
      layers.length > 0 && [layers.some((layer) => layer.effect) && effectPlot(), layerTable(),
        remark("For a closer result, raise --min-snr. A layer's details have the flag that keeps it in float."), levelPlot()]),
    report.widening && wideningSection(report.widening),
  ];
}

function outputTable({ signal_to_noise: ratios, agreement, widening }) {
  const own = (figures, name) => (figures && Object.hasOwn(figures, name) ? figures[name] : null);
  function figure(now, before, format) {
    return now !== null && [html("b", {}, format(now)), before !== null && html("small", {}, `${format(before)} unwidened`)];
  }
  const columns = { output: "name", "signal to noise": "figure", ...(Object.keys(agreement).length && { agreement: "figure" }) };
  return table(columns, Object.keys(ratios), 6, (name) => [
    clipped(name),
    figure(ratios[name], own(widening?.signal_to_noise, name), decibels),
    figure(own(agreement, name), own(widening?.agreement, name), percent),
  ].slice(0, Object.keys(columns).length));
}

const layerLink = ({ node, op, name }) => (node ? nodeLink(node, name) : html("span", { class: "node-link" }, html("b", {}, op), " ", clipped(name)));

function effectPlot() {
  const blamed = largestFirst(layers, (layer) => layer.effect).slice(0, BLAMED_LAYERS).filter((layer) => layer.effect >= LEAST_BLAMED_SHARE);
  const points = layers.map((layer) => ({
    value: layer.effect, node: layer.node, name: layer.name, text: `${percent(layer.effect)} ${layer.precision} ${layer.op}`,
    mark: blamed.includes(layer) ? "worst" : layer.widened_from ? "widened" : "",
  }));
  const high = Math.ceil(greatest(layers, (layer) => layer.effect) * 10) / 10;
  return [
    plot({ id: "effects", title: "Each layer's share of the noise in the worst output", points, high, format: (share) => `${Math.round(100 * share)}%`, isDotted: true }),
    plotKey({ worst: blamed.length > 0 && "most effect", widened: facts.quantization.widening && "widened", dot: "other layers" }),
  ];
}

function layerTable() {
  const range = ([least, most]) => (least === most ? scaleText(least) : [scaleText(least), html("small", {}, `to ${scaleText(most)}`)]);
  return html("div", { id: "layers" }, table(
    { layer: "name", effect: "figure", precision: "figure", "weights' scales": "figure" },
    largestFirst(layers, (layer) => layer.effect), 6,
    (layer) => [
      layerLink(layer),
      layer.effect !== null && bar(layer.effect, percent(layer.effect)),
      [layer.precision, layer.widened_from && html("small", {}, `was ${layer.widened_from}`)],
      layer.weight_scales && range(layer.weight_scales),
    ]));
}

function levelPlot() {
  const points = layers.map(({ signal_to_noise: value, node, name, op }) => ({ value, node, name, text: `${decibels(value)} ${op}` }));
  const finite = points.filter(({ value }) => Math.abs(value) < 1e3), step = (ratio) => Math.ceil(ratio / 20) * 20;
  const [low, high] = [-step(greatest(finite, ({ value }) => -value)), Math.max(step(greatest(finite, ({ value }) => value)), 20)];
  return html("details", {}, html("summary", {}, "Signal to noise after each layer"),
    plot({ id: "levels", title: "Higher is better", points, low, high, format: (ratio) => `${ratio} dB`, worst: ({ value }) => -value }),
    remark("A level has the noise of all layers before it, and need not reach an output."));
}

function wideningSection({ ops, extra_bytes: extraBytes, time_factor: timeFactor }) {
  const rows = ops.map((op) => ({ ...op, layer: layers[op.layer] ?? { op: op.op, name: op.node } }));
  return section("widening", "Widened to reach the goal",
    remark(`${plural(ops.length, "operator")}, for about ${bytes(Math.abs(extraBytes))} ${extraBytes < 0 ? "less" : "more"} and an estimated ${timeFactor.toFixed(2)} times the time.`),
    table({ layer: "name", "effect before": "figure", precision: "figure" }, largestFirst(rows, (row) => row.effect), 6,
      (row) => [layerLink(row.layer), bar(row.effect, percent(row.effect)), [row.after, html("small", {}, `was ${row.before}`)]]));
}
