// Writes the layers models in data/ with TensorFlow.js, each with its inputs and outputs.
//
//     npm install @tensorflow/tfjs && node write_files.js data
const fs = require("fs");
const tf = require("@tensorflow/tfjs");
const L = tf.layers;

function images() {
  const x = tf.input({ shape: [4, 5, 2] });
  const inner = tf.sequential({
    layers: [
      L.conv2d({ inputShape: [4, 5, 2], filters: 3, kernelSize: 3, strides: 2, padding: "same" }),
      L.batchNormalization(),
      L.reLU(),
      L.flatten(),
      L.dropout({ rate: 0.5 }),
      L.dense({ units: 4, activation: "gelu_new" }),
      L.layerNormalization(),
    ],
  });
  inner.layers[0].trainable = false;
  const features = inner.apply(x);
  const activations = ["hardSigmoid", "logSoftmax", "gelu", "swish", "mish", "relu6", "selu"];
  const each = activations.map((activation) => L.activation({ activation }).apply(features));
  const layers = [
    L.depthwiseConv2d({ kernelSize: 2, depthMultiplier: 2 }),
    L.separableConv2d({ filters: 2, kernelSize: 3, useBias: false }),
    L.conv2dTranspose({ filters: 2, kernelSize: 3, strides: 2, padding: "same" }),
    L.upSampling2d({ interpolation: "bilinear" }),
    L.averagePooling2d({ poolSize: 3, strides: 2, padding: "same" }),
    L.globalMaxPooling2d({}),
    L.zeroPadding2d({ padding: [1, 2] }),
    L.cropping2D({ cropping: [[1, 0], [2, 1]] }),
    L.prelu({ sharedAxes: [1, 2] }),
    L.leakyReLU(),
    L.softmax({ axis: -1 }),
    L.rescaling({ scale: 0.5, offset: 1 }),
    L.permute({ dims: [3, 1, 2] }),
  ];
  const merged = [L.concatenate().apply(each), L.dot({ axes: 1 }).apply(each.slice(0, 2))];
  return tf.model({ inputs: x, outputs: [...merged, ...layers.map((layer) => layer.apply(x))] });
}

function sequences() {
  const ids = tf.input({ shape: [5], dtype: "int32" });
  const masked = L.embedding({ inputDim: 4, outputDim: 3, maskZero: true }).apply(ids);
  const x = L.embedding({ inputDim: 4, outputDim: 3 }).apply(ids);
  const lstm = () => L.lstm({ units: 2, returnSequences: true });
  const outputs = [
    L.bidirectional({ layer: lstm() }).apply(masked),
    L.gru({ units: 2 }).apply(lstm().apply(masked)),
    L.simpleRNN({ units: 2, goBackwards: true }).apply(masked),
    L.rnn({ cell: [L.lstmCell({ units: 2 }), L.gruCell({ units: 2 })] }).apply(masked),
    L.timeDistributed({ layer: L.dense({ units: 2 }) }).apply(x),
    L.maxPooling1d({ poolSize: 2 }).apply(L.conv1d({ filters: 2, kernelSize: 2 }).apply(x)),
  ];
  return tf.model({ inputs: ids, outputs });
}

// A model hands a layer a list of inputs, on which those that resize fail.
function unlisted(layer) {
  const call = layer.call.bind(layer);
  return Object.assign(layer, { call: (inputs) => call(inputs[0]) });
}

// These compute something else than the layers of Keras that have their names.
function unlike() {
  const ids = tf.input({ shape: [6], dtype: "int32" });
  const masked = L.embedding({ inputDim: 4, outputDim: 8, maskZero: true }).apply(ids);
  const image = () => L.reshape({ targetShape: [6, 4, 2] }).apply(masked);
  const copy = () => L.reshape({ targetShape: [6] }).apply(ids);
  const outputs = [
    L.globalAveragePooling1d({}).apply(masked),
    L.depthwiseConv2d({ kernelSize: 2, dilationRate: 2, padding: "same" }).apply(image()),
    L.centerCrop({ height: 3, width: 3 }).apply(image()),
    L.centerCrop({ height: 1, width: 4 }).apply(image()),
    unlisted(L.centerCrop({ height: 7, width: 2 })).apply(image()),
    L.categoryEncoding({ numTokens: 4 }).apply(copy()),
    L.categoryEncoding({ numTokens: 4, outputMode: "count" }).apply(copy()),
  ];
  for (const interpolation of ["bilinear", "nearest"]) {
    for (const cropToAspectRatio of [false, true]) {
      const layer = L.resizing({ height: 3, width: 5, interpolation, cropToAspectRatio });
      outputs.push(unlisted(layer).apply(image()));
    }
  }
  return tf.model({ inputs: ids, outputs });
}

function chain() {
  const layers = [
    L.inputLayer({ inputShape: [5], dtype: "int32" }),
    L.embedding({ inputDim: 4, outputDim: 3, maskZero: true }),
    L.conv1d({ filters: 2, kernelSize: 2, padding: "same" }),
    L.lstm({ units: 2 }),
  ];
  return tf.sequential({ layers });
}

async function write(build, folder) {
  const model = build();
  model.weights.forEach((weight, seed) => {
    const [low, high] = weight.name.includes("variance") ? [0.5, 1.5] : [-0.9, 0.9];
    weight.write(tf.randomUniform(weight.shape, low, high, "float32", seed + 1));
  });
  const { shape, dtype } = model.inputs[0];
  const input = tf.randomUniform([2, ...shape.slice(1)], -0.9, 3, "float32", 7).cast(dtype);
  const outputs = [model.predict(input)].flat().map((y) => y.arraySync());
  const short = (_, value) => (typeof value === "number" ? +value.toPrecision(7) : value);
  const save = async ({ weightSpecs, weightData, ...rest }) => {
    const weightsManifest = [{ paths: ["./weights.bin"], weights: weightSpecs }];
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(`${folder}/model.json`, JSON.stringify({ ...rest, weightsManifest }));
    fs.writeFileSync(`${folder}/weights.bin`, Buffer.from(weightData));
    fs.writeFileSync(`${folder}/sample.json`, JSON.stringify([input.arraySync(), outputs], short));
    return {};
  };
  await model.save(tf.io.withSaveHandler(save));
}

for (const build of [images, sequences, unlike, chain])
  write(build, `${process.argv[2]}/${build.name}`);
