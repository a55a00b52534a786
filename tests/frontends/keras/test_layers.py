"""Each layer over its options, against Keras 3 and tf-keras, in both containers."""

from functools import partial

import keras
import numpy as np
import pytest
import tf_keras
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import lite_ops, random_array
from tests.support.keras import both, check, check_channels_first, check_model, predict

ranks, sizes, flags = st.integers(1, 3), st.integers(1, 3), st.booleans()
paddings = st.sampled_from(["same", "valid"])


def image(rank, channels=4, batch=None):
    return (batch, *(7, 8, 6)[:rank], channels)


def in_parallel(layers):
    return lambda x: [layer(x) for layer in layers]


@both
@pytest.mark.parametrize("shape", [(None, 3), (2, 4, 3), (None, None, 2, 3)])
def test_dense(K, shape):
    check(K, in_parallel([K.layers.Dense(4, "relu"), K.layers.Dense(2, use_bias=False)]), shape)


@both
def test_einsum_dense(K):
    layers = [
        K.layers.EinsumDense("abc,cde->abde", (None, 2, 3), "tanh", bias_axes="de"),
        K.layers.EinsumDense("...x,xy->...y", 5),
        K.layers.EinsumDense("abc,cd->adb", (2, 4), bias_axes="d"),
    ]
    check(K, in_parallel(layers), (None, 4, 3))


@both
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_embedding(K, dtype):
    ids = np.array([[0, 4, 2], [1, 1, 3]], dtype)
    check(K, K.layers.Embedding(5, 3), (None, 3), dtype=dtype, arrays=[ids])


@both
def test_every_named_activation(K):
    module = K.activations
    names = [name for name in dir(module) if name[0].islower() and callable(getattr(module, name))]
    names = set(names) - {"get", "serialize", "deserialize", "threshold"}
    assert len(names) > 12
    layers = [K.layers.Activation(name) for name in sorted(names)]
    check(K, in_parallel(layers), (None, 3, 4), arrays=[random_array((2, 3, 4), low=-7, high=7)])


@both
def test_activation_layers(K):
    L = K.layers
    options = [
        (None, 0, 0),
        (6, 0, 0),
        (1, 0, 0),
        (2, 0.1, 0),
        (None, 0.2, 0.5),
        (3, 0, 1),
        (6, 0.3, 0),
    ]
    layers = [L.ReLU(*option) for option in options]
    layers += [L.LeakyReLU(), L.LeakyReLU(0.1), L.ELU(), L.ELU(0.4), L.PReLU()]
    layers += [L.PReLU(shared_axes=[1]), L.Softmax(), L.Softmax(1), L.Softmax([1, 2])]
    layers += [L.Dense(2, L.LeakyReLU(0.2)), *([L.ThresholdedReLU(0.5)] if K is tf_keras else [])]
    check(K, in_parallel(layers), (None, 3, 4), arrays=[random_array((2, 3, 4), low=-7, high=7)])


@both
@given(ranks, sizes, sizes, paddings, flags, st.sampled_from([1, 2, 4]), flags)
def test_convolution(K, rank, kernel, step, padding, dilated, groups, use_bias):
    steps = {"dilation_rate" if dilated else "strides": min(step, 2)}
    make = getattr(K.layers, f"Conv{rank}D")
    layer = make(
        4, kernel, padding=padding, groups=groups, use_bias=use_bias, activation="relu", **steps
    )
    check(K, layer, image(rank))


@both
def test_causal_convolution_and_extra_batch_axes(K):
    check(K, K.layers.Conv1D(2, 3, padding="causal", dilation_rate=2), (None, None, 3))
    if K is tf_keras:
        check(K, K.layers.Conv2D(2, 3), (None, 2, 5, 5, 3))


@both
@given(st.integers(1, 2), sizes, sizes, paddings, flags, sizes)
def test_depthwise_and_separable(K, rank, kernel, step, padding, dilated, multiplier):
    options = {"dilation_rate" if dilated else "strides": step, "padding": padding}
    layers = [
        getattr(K.layers, f"DepthwiseConv{rank}D")(kernel, depth_multiplier=multiplier, **options),
        getattr(K.layers, f"SeparableConv{rank}D")(
            3, kernel, depth_multiplier=multiplier, **options
        ),
    ]
    check(K, in_parallel(layers), image(rank))


@both
@given(ranks, sizes, sizes, paddings, st.sampled_from([None, 0, 1]), flags)
def test_transposed_convolution(K, rank, kernel, stride, padding, extra, is_open):
    assume(extra is None or (extra < stride and (padding == "valid" or kernel % 2 + extra)))
    assume(extra is None or padding == "valid" or kernel % 2 + extra <= stride)
    make = getattr(K.layers, f"Conv{rank}DTranspose")
    shape = (None, *[None if is_open else 3] * rank, 2)
    check(K, make(3, kernel, stride, padding, output_padding=extra), shape)


@both
@given(ranks, sizes, st.none() | sizes, paddings)
def test_pooling(K, rank, window, stride, padding):
    # There, TensorFlow's two CPU kernels put the windows in different places.
    assume(not (rank == 3 and padding == "same" and (stride or 0) > window))
    kinds = [f"MaxPooling{rank}D", f"AveragePooling{rank}D"]
    layers = [getattr(K.layers, kind)(window, stride, padding) for kind in kinds]
    layers += [getattr(K.layers, f"Global{kind}")(keepdims=window == 2) for kind in kinds]
    check(K, in_parallel(layers), image(rank))


def test_adaptive_pooling():
    layers = [keras.layers.AdaptiveAveragePooling2D((2, 3)), keras.layers.AdaptiveMaxPooling2D(2)]
    check(keras, in_parallel(layers), (None, 8, 6, 3))


@both
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Conv1D", (3, 2)),
        ("Conv2D", (3, 2, 2, "same")),
        ("Conv3D", (3, 2)),
        ("SeparableConv2D", (3, 2)),
        ("Conv2DTranspose", (3, 2, 2)),
        ("MaxPooling1D", (2,)),
        ("AveragePooling3D", (2,)),
        ("GlobalAveragePooling2D", ()),
        ("UpSampling2D", ((2, 3),)),
        ("ZeroPadding2D", (((1, 0), (2, 3)),)),
        ("Cropping3D", (1,)),
        ("Flatten", ()),
    ],
)
def test_channels_first(K, kind, arguments):
    rank = next((int(c) for c in kind if c.isdigit()), 2)
    check_channels_first(K, partial(getattr(K.layers, kind), *arguments), image(rank))


@pytest.mark.thorough
@both
@given(st.sampled_from([-1, 1, 2]), flags, flags)
def test_normalizations(K, axis, center, scale):
    L, affine = K.layers, {"center": center, "scale": scale}
    layers = [
        L.BatchNormalization(axis, epsilon=0.1, **affine),
        L.LayerNormalization(axis, **affine),
        L.LayerNormalization([1, 3], **affine),
        L.GroupNormalization(2, axis, **affine),
        L.GroupNormalization(-1, **affine),
        L.UnitNormalization(axis),
    ]
    check(K, in_parallel(layers), (None, 4, 6, 4))


def test_spectral_normalization():
    check(keras, keras.layers.SpectralNormalization(keras.layers.Conv2D(3, 2)), image(2))


@both
def test_batch_renormalization(K):
    check(K, K.layers.BatchNormalization(renorm=True), (None, 4))


def test_rms_normalizations():
    layers = [keras.layers.RMSNormalization(), keras.layers.LayerNormalization(rms_scaling=True)]
    check(keras, in_parallel(layers), (None, 3, 4))


@both
def test_merging(K):
    def merged(x, y, row):
        L = K.layers
        kinds = L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum
        results = [kind()([x, y, row]) for kind in kinds] + [L.Subtract()([x, y])]
        results += [L.Concatenate(axis)([x, y, x]) for axis in (-1, 1)]
        results += [L.Dot(axes, axes == 1)([x, y]) for axes in (1, -1)]
        return [*results, L.Dot((2, 1))([x, row]), L.Dot(1, normalize=True)([row, row])]

    check(K, merged, (None, 3, 4), (None, 3, 4), (None, 4))


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("is_open", [False, True])
def test_reshaping(K, rank, is_open):
    L, pairs = K.layers, ((1, 0), (0, 2), (1, 1))[:rank] if rank > 1 else (1, 2)
    layers = [L.Flatten(), L.Reshape((-1, 2)), L.Permute((rank + 1, *range(1, rank + 1)))]
    for kind in ("ZeroPadding", "Cropping"):
        layers += [getattr(L, f"{kind}{rank}D")(margins) for margins in (1, pairs)]
    layers.append(getattr(L, f"UpSampling{rank}D")((2, 3, 1)[:rank] if rank > 1 else 3))
    check(K, in_parallel(layers), (None, *[None] * rank, 4) if is_open else image(rank))


@both
def test_repeat_vector(K):
    check(K, K.layers.RepeatVector(3), (None, 4))


@both
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"])
def test_resizing(K, method):
    L = K.layers
    layers = [L.UpSampling2D((2, 3), interpolation=method), L.Resizing(4, 11, method)]
    layers += [L.Resizing(*size, method, crop_to_aspect_ratio=True) for size in ((3, 9), (9, 4))]
    if K is keras:
        layers += [L.Resizing(3, 9, method, pad_to_aspect_ratio=True, fill_value=1.5)]
        layers += [L.Resizing(3, 4, method, antialias=True)]
    check(K, in_parallel(layers), image(2, 3))


@both
def test_preprocessing(K):
    L = K.layers
    layers = [L.Rescaling(1 / 255, -1), L.Rescaling([1.0, 2.0, 3.0]), L.CenterCrop(4, 5)]
    layers += [L.CenterCrop(9, 5), *(L.Normalization(axis) for axis in (-1, None, (1, 3)))]
    layers += [L.Normalization(mean=[1, 2, 3], variance=[4, 0, 1], invert=i) for i in (False, True)]
    layers += [L.RandomCrop(4, 5)] if K is tf_keras else []

    def oracle(model, arrays):
        for layer in layers:
            if isinstance(layer, L.Normalization):
                layer.finalize_state()
        return predict(model, arrays)

    for layer in layers:
        check(K, layer, image(2, 3), oracle=oracle)


@both
@pytest.mark.parametrize("mode", ["one_hot", "multi_hot", "count"])
def test_encodings(K, mode):
    shape = (None, 1 if mode == "one_hot" else 4)
    ids = random_array((3, shape[1]), "int32", low=0, high=5)
    check(K, K.layers.CategoryEncoding(5, mode), shape, dtype="int32", arrays=[ids])
    layers = [K.layers.Discretization([-1.0, 0.0, 0.5], output_mode=m) for m in ("int", mode)]
    check(K, in_parallel(layers), shape)


@both
def test_layers_that_do_nothing_at_inference(K):
    L = K.layers
    layers = [L.Dropout(0.5), L.SpatialDropout2D(0.5), L.GaussianNoise(1.0), L.GaussianDropout(0.5)]
    layers += [L.AlphaDropout(0.5), L.ActivityRegularization(l1=1), L.Identity(), L.RandomFlip()]
    layers += [L.RandomRotation(0.5), L.RandomZoom(0.3), L.RandomContrast(0.4)]
    layers += [L.RandomTranslation(0.1, 0.2), L.RandomBrightness(0.3)]
    model = K.Sequential([K.Input((7, 8, 3), 1), *layers, L.Dense(2)])
    data = check_model(model, suffixes=[".keras"] if K is keras else [".keras", ".h5"])
    assert set(lite_ops(data)) <= {"FULLY_CONNECTED", "RESHAPE"}
