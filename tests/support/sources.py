"""Small TensorFlow models, and ways to run what is made of them."""

from contextlib import contextmanager
from functools import wraps

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from tests.support import assert_close, to_tflite
from tests.support.lite import interpreter
from tests.support.stages import prepare_tflite
from tucano.evaluate import Evaluator
from tucano.formats.tensorflow.loading import load, load_graph_def
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.importer import import_program
from tucano.frontends.tensorflow.lower.registry import find_lowering

v1 = tf.compat.v1


@contextmanager
def session():
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as opened:
        yield opened


def node(name, op, *inputs, **attributes):
    """A node in the text format. Each attribute is given as the text of its value."""
    parts = [f'input: "{text}"' for text in inputs]
    parts += [f'attr {{ key: "{key}" value {{ {text} }} }}' for key, text in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(parts)} }}\n'


FLOAT = "type: DT_FLOAT"
X = node("x", "Placeholder", dtype=FLOAT, shape="shape { dim { size: 2 } }")


def imported(source, **options):
    """The model of a path, a session's graph, or a GraphDef's text."""
    if isinstance(source, str):
        program = load_graph_def(text_format.Parse(source, GraphDef()).SerializeToString())
    elif isinstance(source, v1.Session):
        program = load_graph_def(source.graph_def.SerializeToString())
    else:
        program = load(source, options.get("tags"))
    return import_program(program, ImportOptions(**options))


def check_calls(model, calls):
    """Hold the IR, and then the .tflite, to a series of (signature, inputs, expected outputs)."""
    evaluator, signatures = Evaluator(), {s.key: s for s in model.signatures}
    for key, inputs, expected in calls:
        signature = signatures[key]
        arrays = [np.asarray(inputs[name]) for name in signature.input_keys]
        wanted = [np.asarray(expected[name]) for name in signature.output_keys]
        assert_close(evaluator.run(signature.graph, arrays), wanted)
    prepare_tflite(model)
    data = to_tflite(model)
    for xnnpack in (False, True):
        lite = interpreter(data, xnnpack)
        runners = {key: lite.get_signature_runner(key) for key in signatures}
        for key, inputs, expected in calls:
            results = runners[key](**{name: np.asarray(array) for name, array in inputs.items()})
            assert_close([results[name] for name in expected], [*expected.values()])


def check_saved_model(path, *calls, **options):
    """Hold a v2 SavedModel to TensorFlow on a series of (signature, inputs)."""
    loaded = tf.saved_model.load(str(path))
    recorded = []
    for key, inputs in calls:
        results = loaded.signatures[key](**{name: tf.constant(x) for name, x in inputs.items()})
        recorded.append((key, inputs, {name: x.numpy() for name, x in results.items()}))
    model = imported(path, **options)
    check_calls(model, recorded)
    return model


def check_session(opened, model, *feeds):
    """Hold a model to a session in which the state is as the model starts."""
    signature = model.signatures[0]
    fetches = {name: name if ":" in name else f"{name}:0" for name in signature.output_keys}
    recorded = [
        (signature.key, feed, opened.run(fetches, {f"{name}:0": x for name, x in feed.items()}))
        for feed in feeds
    ]
    check_calls(model, recorded)


def save(path, functions, **members):
    """Save a module of these members. `functions` maps a signature key to (function, *specs)."""
    module = tf.Module()
    for name, member in members.items():
        setattr(module, name, member)
    signatures = {
        key: tf.function(function, autograph=False).get_concrete_function(*specs)
        for key, (function, *specs) in functions.items()
    }
    tf.saved_model.save(module, str(path), signatures)
    return path


def break_lowering(monkeypatch, op, error):
    """Give an op a lowering that has a bug."""

    def broken(b, *inputs, **attributes):
        raise error("a slip")

    lowering = find_lowering(op)
    monkeypatch.setattr(lowering, "function", wraps(lowering.function)(broken))
