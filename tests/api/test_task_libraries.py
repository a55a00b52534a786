"""The real `mediapipe` package takes the metadata, and refuses just what a conversion warns of."""

import json

import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, evaluate, random_array, run_tflite, to_tflite
from tests.support.mediapipe import run_tasks
from tests.support.mediapipe_ops import IMAGE, STORED_FORMS, classified
from tucano import ops
from tucano.ir import DType
from tucano.lib.loops import repeat
from tucano.lib.suppression import suppress_each_class

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 6, 3)).astype("u1")
NORMALIZED = {"input_mean": [127.5], "input_std": [127.5]}
FED = (PIXELS[None].astype("f4") - 127.5) / 127.5
SAMPLES = np.concatenate([FED, random_array((7, 8, 6, 3), low=-1, high=1)])
INT8 = {"quantize": "int8", "calibration": SAMPLES, "min_snr": None}
BERT_WORDS = "[PAD]\n\n[UNK]\n[CLS]\n[SEP]\nplay\n##ing\nwell\n"


def source(function, *inputs, keys=(), **options):
    model = build_model(function, *inputs, **options)
    model.signatures[0].input_keys[: len(keys)] = keys
    return to_tflite(model)


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def by_index(scores):
    assert isinstance(scores, dict), scores
    return np.float32([scores[key] for key in sorted(scores)])


def listener(*shape, **options):
    """Its scores are the first samples."""
    return source(lambda b, x: b.reshape(x, [1, -1])[:, :6] * 2, np.zeros(shape, "f4"), **options)


def reader(dtype="int32", **options):
    """Its scores are the ids that it is fed."""

    def function(b, ids):
        return b.gather(b.constant(np.arange(9, dtype="f4")), b.cast(ids, DType.INT32))

    return source(function, np.zeros((1, 6), dtype), **options)


def bert(*keys, dtype="int64", **options):
    def function(b, mask, ids, segments):
        return b.cast(ids + mask * 100 + (1 - segments) * 1000, DType.FLOAT32)

    return source(function, *[np.zeros((1, 7), dtype)] * 3, keys=keys, **options)


def detector(b, image, classes=6):
    """As a model of the Object Detection API ends: classes from 1, in any order of the outputs."""
    rows = b.reshape(image, [b.dim(image, 0), 12, 12])
    corners = b.reshape(rows[..., :2], [-1, 12, 1, 2]) * 0.25 + 0.25
    boxes = b.concat([corners, corners + b.constant(np.float32([0.25, 0.5]))], 3)
    thresholds = b.constant(0.3), b.constant(0.85)
    found = suppress_each_class(b, boxes, rows[..., -classes:], 3, 12, *thresholds)
    return [found[3], found[1], found[2] + 1, found[0]]


DETECTOR = source(detector, FED, open_axes=[0])
ONE_CLASS = source(lambda b, x: detector(b, x, 1), FED)


def test_audio():
    wave = random_array((16,), low=-1, high=1)
    sources = [listener(*shape) for shape in [(16,), (1, 16), (16, 1), (1, 1, 16)]]
    sources.append(listener(1, 16, 1, open_axes=[0]))
    conversions = [tucano.convert(data, sample_rate=8000) for data in sources]
    assert not any(conversion.warnings for conversion in conversions)
    assert tucano.inspect(conversions[0].data).metadata["inputs"] == [
        {"name": "in0", "content": "audio", "sample_rate": 8000, "channels": 1}
    ]
    heard = run_tasks(*(("AudioClassifier", c.data, (wave.tolist(), 8000)) for c in conversions))
    assert_close([by_index(scores) for scores in heard], [wave[:6] * 2] * len(sources))


def test_text_by_regex(tmp_path):
    numbered = written(tmp_path, "a.txt", "<PAD> 8\n<START> 1\n<UNKNOWN> 2\ngood 5\nit's 3\n")
    of_keras = written(tmp_path, "b.txt", "\n[UNK]\nit's\ngood\n")
    mapped = written(tmp_path, "c.json", json.dumps({"<OOV>": 1, "good,": 4, "it's": 7}))
    first = tucano.convert(reader(), vocabulary=numbered)
    others = [
        tucano.convert(reader("float32", open_axes=[0]), vocabulary=of_keras),
        tucano.convert(first.data, vocabulary=mapped, token_delimiter=r"\s+"),
    ]
    assert not any(conversion.warnings for conversion in [first, *others])
    assert list(tucano.inspect(others[1].data).metadata["files"]) == ["c.txt"]
    results = run_tasks(*(("TextClassifier", c.data, "it's good, yes") for c in [first, *others]))
    ids = [by_index(scores).tolist() for scores in results]
    assert ids == [[1, 3, 5, 2, 8, 8], [2, 3, 1, 0, 0, 0], [7, 4, 1, 0, 0, 0]]


def test_words_of_any_script_are_found_and_ids_beyond_the_embedding_are_not(tmp_path):
    ids = {"<OOV>": 1, "très": 2, "хороший": 3, "हिन्दी": 4, "rare": 9}
    conversion = tucano.convert(reader(), vocabulary=written(tmp_path, "v.json", json.dumps(ids)))
    (warning,) = conversion.warnings
    assert "only 9 rows" in warning
    (scores,) = run_tasks(("TextClassifier", conversion.data, "très «хороший», rare हिन्दी"))
    assert by_index(scores).tolist() == [2, 3, 1, 4, 0, 0]


def test_ids_that_the_model_replaces_itself_stay(tmp_path):
    def function(b, ids):
        return b.gather(b.constant(np.float32([5, 6])), b.select(ids < 2, ids, 0))

    data = source(function, np.zeros((1, 6), "i4"))
    assert not tucano.convert(data, vocabulary=written(tmp_path, "v.txt", "a\nb\nc")).warnings


@pytest.mark.parametrize("open_axes", [[], pytest.param([0, 1], marks=pytest.mark.thorough)])
def test_a_bert_without_segments_gets_them(open_axes, tmp_path):
    data = source(
        lambda b, ids, mask: b.cast(ids + mask * 100, DType.FLOAT32),
        *[np.zeros((1, 4), "i8")] * 2,
        keys=["input_ids", "attention_mask"],
        open_axes=open_axes,
    )
    words = written(tmp_path, "vocab.txt", BERT_WORDS)
    conversion = tucano.convert(data, vocabulary=words, verify=bool(open_axes))
    (scores,) = run_tasks(("TextClassifier", conversion.data, "playing"))
    assert by_index(scores).tolist() == [103, 105, 106, 104]


def test_text_for_bert(tmp_path):
    words = written(tmp_path, "vocab.txt", BERT_WORDS)
    conversions = [
        tucano.convert(bert("attention_mask", "input_ids", "token_type_ids"), vocabulary=words),
        tucano.convert(bert("a", "b", "c", open_axes=[0, 1]), vocabulary=words, bert_inputs="bac"),
    ]
    assert not any(conversion.warnings for conversion in conversions)
    assert tucano.inspect(conversions[0].data).metadata["tokenizer"] == "bert"
    fixed, open = run_tasks(*(("TextClassifier", c.data, "Playing so well") for c in conversions))
    expected = [1103, 1105, 1106, 1102, 1107, 1104]
    assert (by_index(fixed).tolist(), by_index(open).tolist()) == ([*expected, 1000], expected)


@pytest.mark.parametrize("options", [{}, pytest.param(INT8, marks=pytest.mark.thorough)])
def test_a_detector_that_ends_in_a_combined_suppression(options, tmp_path):
    labels = written(tmp_path, "labels.txt", "\n".join("-abcdef"))
    conversion = tucano.convert(DETECTOR, labels=labels, **NORMALIZED, **options)
    assert not conversion.warnings or options
    (count,), (scores,), (classes,), (boxes,) = run_tflite(conversion.data, [FED])
    assert 1 < count < 12 and np.array_equal(classes, classes.round())
    if not options:
        assert_close([scores[None], classes[None], boxes[None]], run_tflite(DETECTOR, [FED])[1:])
    (found,) = run_tasks(("ObjectDetector", conversion.data, PIXELS))
    assert [name for name, *_ in found] == ["-abcdef"[int(i)] for i in classes[: int(count)]]
    places = np.concatenate([boxes[:, 1::-1], boxes[:, :1:-1] - boxes[:, 1::-1]], 1) * [6, 8, 6, 8]
    assert np.abs([box for _, _, *box in found] - places[: int(count)]).max() <= 1
    assert_close([np.float32([score for _, score, *_ in found])], [scores[: int(count)]], 0.02)


def _colours(b, x):
    return b.mean(x, [1, 2])


def _channels_first(b, x):
    return _colours(b, b.add(ops.MaxPool2D(b.transpose(x, [0, 2, 3, 1]), 2, 2)))


def _looped(b, x):
    return repeat(b, 3, lambda _, y: [b.tanh(y)], [_colours(b, x)], unrolled=0)


def _branching(b, x):
    y = _colours(b, x)
    return b.cond(b.sum(y) > 0, lambda: [b.tanh(y)], lambda: [b.exp(y)])


def _under_two_keys():
    model = build_model(_colours, FED)
    model.signatures.insert(0, model.signatures[0]._replace(key="serve"))
    return to_tflite(model)


def _recurrent(b, x):
    weights = [b.constant(random_array(shape)) for shape in [(2, 18), (2, 2), (2,)]]
    state = b.add(ops.StateTensor(x.type.with_shape((1, 2)), persistent=False))
    layer = ops.SequenceRnn(
        b.reshape(x, [1, 8, 18]), *weights, state, activation=ops.Activation.TANH
    )
    return b.add(layer)[:, -1]


FIRST = source(_channels_first, FED.transpose(0, 3, 1, 2))
PLAIN = source(_colours, FED)
IMAGE_MODELS = [
    (PLAIN, NORMALIZED, None),
    (source(_colours, FED, open_axes=[0]), NORMALIZED, None),
    (source(_looped, FED, open_axes=[0]), NORMALIZED, None),
    (FIRST, NORMALIZED | {"channels_last": True}, None),
    (_under_two_keys(), NORMALIZED, None),
    (source(_recurrent, FED), NORMALIZED, None),
    (source(_recurrent, FED), NORMALIZED | {"fuse_recurrent": True}, "fused recurrent"),
    (PLAIN, {"description": "colours"}, "float image without"),
    (FIRST, NORMALIZED, "channels first"),
    (source(_colours, FED[..., :1]), NORMALIZED, "only RGB"),
    (source(lambda b, x: b.mean(x, [0]), FED[0]), NORMALIZED, "only RGB"),
    (source(_colours, SAMPLES), NORMALIZED, "one image"),
    (source(lambda b, x, y: _colours(b, x) + y, FED, FED[:, 0, 0]), NORMALIZED, "one input"),
    (source(_branching, FED), NORMALIZED, "one subgraph"),
    (source(lambda b, x: b.cast(_colours(b, x), DType.INT32), FED), NORMALIZED, "read only"),
]
QUANTIZED_IMAGE_MODELS = [
    (PLAIN, NORMALIZED | INT8 | {"io_type": "uint8"}, None),
    (PLAIN, NORMALIZED | INT8 | {"io_type": ("int8", "float32")}, "only as uint8 or float32"),
    (PLAIN, NORMALIZED | INT8 | {"io_type": ("uint8", "int8")}, "read only"),
]


@pytest.mark.parametrize(
    "rows", [IMAGE_MODELS, pytest.param(QUANTIZED_IMAGE_MODELS, marks=pytest.mark.thorough)]
)
def test_a_warning_comes_just_where_the_image_classifier_refuses(rows):
    conversions = [tucano.convert(data, **options) for data, options, _ in rows]
    for conversion, (_, _, words) in zip(conversions, rows, strict=True):
        warnings = [text for text in conversion.warnings if "task libraries" in text]
        assert [words in text for text in warnings] == ([True] if words else []), warnings
    results = run_tasks(*(("ImageClassifier", c.data, PIXELS) for c in conversions))
    assert [isinstance(result, str) for result in results] == [bool(row[2]) for row in rows]


def test_only_what_a_conversion_spoils_is_said_of_a_models_own_metadata():
    gray = tucano.convert(source(_colours, FED[..., :1]), **NORMALIZED).data
    assert not tucano.convert(gray).warnings
    audio = tucano.convert(listener(1, 16), sample_rate=8000).data
    options = INT8 | {"calibration": random_array((2, 16)), "io_type": ("int8", "float32")}
    assert any("audio only as float32" in w for w in tucano.convert(audio, **options).warnings)


def test_a_detector_with_other_outputs_is_told_which_it_needs():
    data = source(lambda b, x: detector(b, x, 1)[1:], FED)
    (warning,) = tucano.convert(data, **NORMALIZED).warnings
    assert "boxes, classes, scores and their count" in warning


def test_a_detector_is_told_of_boxes_in_pixels():
    def messages(change):
        def function(b, x):
            *others, boxes = detector(b, x, 1)
            return [*others, change(b, boxes)]

        conversion = tucano.convert(source(function, FED), **NORMALIZED)
        groups = conversion.warnings, conversion.notices
        return [sum("from 0 to 1" in text for text in group) for group in groups]

    sides = np.float32([48, 64, 48, 64])
    assert messages(lambda b, boxes: b.clip(boxes, 0, 1) * b.constant(sides)) == [1, 0]
    assert messages(lambda b, boxes: b.clip(boxes, 0, 64) / b.constant(sides)) == [0, 0]
    assert messages(lambda b, boxes: boxes) == [0, 1]


def test_outputs_of_sizes_that_the_libraries_refuse_get_a_warning(tmp_path):
    def unpadded(b, x):
        count, *lists = detector(b, x, 1)
        return [count, *(b.gather(y, b.range(b.scalar(count)), 1) for y in lists)]

    frames = source(lambda b, x: b.reshape(x, [8, 2]), np.zeros(16, "f4"))
    audio = tucano.convert(frames, sample_rate=8000, labels=written(tmp_path, "l.txt", "a\nb"))
    boxes = tucano.convert(source(unpadded, FED), **NORMALIZED)
    assert "one row of scores" in audio.warnings[0]
    assert any("fixed number of boxes" in warning for warning in boxes.warnings)
    results = run_tasks(
        ("AudioClassifier", audio.data, ([0.0] * 16, 8000)), ("ObjectDetector", boxes.data, PIXELS)
    )
    assert all(isinstance(result, str) for result in results)


@pytest.mark.thorough
def test_a_changed_interface_is_verified_against_the_source(tmp_path):
    words = written(tmp_path, "words.txt", "a\nb")
    for data, options in [
        (listener(1, 16, 1, open_axes=[0]), {"sample_rate": 8000}),
        (reader("int64"), {"vocabulary": words, "data": np.arange(6)}),
        (ONE_CLASS, NORMALIZED | {"data": FED}),
    ]:
        assert tucano.convert(data, verify=True, **options).verification.passed


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (listener(1, 16), {"sample_rate": 0}, "above zero"),
        (listener(1, 16, 2), {"sample_rate": 8000}, "one channel"),
        (listener(1, 16, open_axes=[1]), {"sample_rate": 8000}, "fixed length"),
        (PLAIN, {"vocabulary": "a"}, "a tokenizer feeds"),
        (reader(), {"vocabulary": ""}, "no vocabulary"),
        (reader(), {"vocabulary": "the 5000\nof 4000"}, "only 9 rows"),
        (reader(), {"vocabulary": "not good\nbad"}, "with spaces"),
        (reader(), {"vocabulary": "a", "token_delimiter": " *"}, "no RE2 pattern"),
        (reader(), {"vocabulary": "a", "token_delimiter": "(?<=a)b"}, "no RE2 pattern"),
        (reader(), {"vocabulary": "a", "bert_inputs": "abc"}, "does not apply"),
        (bert("mask", "ids", "types"), {"vocabulary": "a"}, r"needs '\[CLS\]'"),
        (bert("a", "b", "c"), {"vocabulary": BERT_WORDS}, "bert_inputs"),
        (FIRST, {"input_mean": [1, 2, 3]}, "channels_last"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_libraries_could_not_use_is_refused(data, options, words, tmp_path):
    if "vocabulary" in options:
        options = options | {"vocabulary": written(tmp_path, "v.txt", options["vocabulary"])}
    with pytest.raises(tucano.UsageError, match=words):
        tucano.convert(data, **options)


@pytest.mark.thorough
def test_a_detectors_outputs_cannot_be_integers():
    with pytest.raises(tucano.UsageError, match=r"io_type=\('uint8', 'float32'\)"):
        tucano.convert(ONE_CLASS, io_type="uint8", **NORMALIZED, **INT8)


def test_a_vocabulary_that_does_not_suit_gets_a_warning(tmp_path):
    joined = written(tmp_path, "joined.txt", "good\nwell-made")
    assert "'well-made'" in tucano.convert(reader(), vocabulary=joined).warnings[0]
    assert not tucano.convert(reader(), vocabulary=joined, token_delimiter=" +").warnings
    cased = written(tmp_path, "cased.txt", f"{BERT_WORDS}Paris")
    assert "cased" in tucano.convert(bert("mask", "ids", "types"), vocabulary=cased).warnings[0]


def test_the_classes_of_its_custom_ops_compute_what_its_kernels_do():
    def flattened(function):
        def flat(b, x):
            results = function(b, x)
            return [
                b.reshape(y, [1, -1]) for y in (results if type(results) is list else [results])
            ]

        return flat

    pixels = np.round(IMAGE[0] * 31 + 128).astype("u1")
    options = {"input_mean": [128], "input_std": [32], "allow_custom_ops": True, "optimize": False}
    # Its tasks have no kernel for the Resampler, and pool only where XNNPACK can.
    names = [name for name in STORED_FORMS if not name.startswith(("resampler", "pool", "unpool"))]
    files = [tucano.convert(source(flattened(STORED_FORMS[n]), IMAGE), **options) for n in names]
    results = run_tasks(*(("ImageEmbedder", file.data, pixels) for file in files))
    for name, result in zip(names, results, strict=True):
        assert not isinstance(result, str), (name, result)
        expected = evaluate(classified(name), [(pixels[None].astype("f4") - 128) / 32])
        assert_close([np.float32(y) for y in result], [y.ravel() for y in expected], 1e-4)
