import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tests.support import op_counts
from tests.support.sources import check_saved_model, check_session, imported, save, session, v1
from tucano.errors import InvalidModelError, UnsupportedError

WORDS = np.array([[b"two", b"nine"], [b"one", b"three"]], object)
WORDS_SPEC = tf.TensorSpec([2, 2], tf.string, "x")
LINE, NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
KEYS = {
    "words": (np.array([b"one", b"two", b"three"], object), WORDS),
    "near": (np.int64([7, -2, 3]), np.int64([[3, 4, -2], [7, -(2**63), 2**40]])),
    "far": (np.int64([2**40, -5, 900]), np.int64([[900, 901, -5], [2**40, -6, 2**62]])),
    "narrow": (np.int32([2**31 - 1, 0, 5]), np.int32([5, 2**31 - 1, -1])),
}
VALUES = [
    (np.int64([10, 20, 2**40]), -1),
    (np.float32([0.5, 1.5, 2.5]), -1.0),
    (np.array([b"a", b"b", b"c"], object), b"?"),
    (np.int32([1, 2, 3]), 0),
]


@pytest.mark.parametrize("kind", KEYS)
def test_every_type_of_key_and_value(kind):
    keys, queries = KEYS[kind]
    with session() as opened:
        x, outputs = v1.placeholder(tf.as_dtype(keys.dtype), queries.shape, "x"), []
        for values, default in VALUES[1:] if kind == "narrow" else VALUES:
            initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
            table = tf.lookup.StaticHashTable(initializer, default)
            outputs += [table.lookup(x).op.name, table.size().op.name]
        opened.run(v1.tables_initializer())
        check_session(opened, imported(opened, outputs=outputs), {"x": queries})


@pytest.fixture
def vocabulary(tmp_path):
    (tmp_path / "words.txt").write_bytes(b"one,0.5,4\r\ntwo,1.5,0\r\nthree,2,1\r\n")
    return str(tmp_path / "words.txt")


def from_file(path, value_dtype=tf.int64, value_index=NUMBER, **options):
    initializer = tf.lookup.TextFileInitializer(
        path, tf.string, 0, value_dtype, value_index, delimiter=",", **options
    )
    return tf.lookup.StaticHashTable(initializer, -1)


def test_tables_from_assets(tmp_path, vocabulary):
    lines = tf.lookup.TextFileInitializer(vocabulary, tf.int64, NUMBER, tf.string, LINE)
    tables = {
        "numbers": from_file(vocabulary, value_index_offset=1, vocab_size=2),
        "weights": from_file(vocabulary, tf.float32, 1),
        "wide": from_file(vocabulary, tf.int64, 2, value_index_offset=10),
        "narrow": from_file(vocabulary, tf.int32, 2, value_index_offset=10),
        "lines": tf.lookup.StaticHashTable(lines, "?"),
    }

    def look_up(x):
        found = {name: table[x] for name, table in tables.items() if name != "lines"}
        return found | {"lines": tables["lines"][found["numbers"]]}

    path = save(tmp_path / "model", {"f": (look_up, WORDS_SPEC)}, **tables)
    counts = op_counts(check_saved_model(path, ("f", {"x": WORDS}), ("f", {"x": WORDS.T.copy()})))
    assert counts["HASHTABLE_IMPORT"] == 5 and counts["CALL_ONCE"] == 1


def test_a_v1_model_with_an_asset_in_binary_and_text(tmp_path, vocabulary):
    with session() as opened:
        x = v1.placeholder(tf.string, [2, 2], "x")
        y = tf.identity(from_file(vocabulary).lookup(x), "y")
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        opened.run(initializer := v1.tables_initializer())
        for as_text in False, True:
            builder = v1.saved_model.Builder(str(tmp_path / str(as_text)))
            assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
            opened.graph.clear_collection("saved_model_main_op")
            builder.add_meta_graph_and_variables(
                opened, ["serve"], {"f": signature}, assets, main_op=initializer
            )
            builder.save(as_text)
            check_session(opened, imported(tmp_path / str(as_text)), {"x": WORDS})


def test_an_asset_must_lie_inside_the_model(tmp_path, vocabulary):
    table = from_file(vocabulary)
    path = save(tmp_path / "model", {"f": (table.lookup, WORDS_SPEC)}, table=table)
    file = path / "saved_model.pb"
    message = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    for name, problem in {
        "../../words.txt": "outside",
        vocabulary: "outside",
        "no": "missing",
    }.items():
        message.meta_graphs[0].asset_file_def[0].filename = name
        file.write_bytes(message.SerializeToString())
        with pytest.raises(InvalidModelError, match=problem):
            imported(path)


def test_a_graph_reads_no_file_but_its_assets(tmp_path, vocabulary):
    with session() as opened:
        tf.identity(from_file(vocabulary).lookup(v1.placeholder(tf.string, [2, 2], "x")), "y")
        (tmp_path / "graph.pb").write_bytes(opened.graph_def.SerializeToString())
        with pytest.raises(InvalidModelError, match=r"Put it at assets/words\.txt"):
            imported(tmp_path / "graph.pb")
        opened.run(v1.tables_initializer())
        (tmp_path / "assets").mkdir()
        (tmp_path / "words.txt").rename(tmp_path / "assets" / "words.txt")
        check_session(opened, imported(tmp_path / "graph.pb"), {"x": WORDS})


def test_mutable_tables_are_frozen_unless_they_are_written(tmp_path):
    keys, queries = KEYS["far"]
    tables = {
        "plain": tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0),
        "rows": tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.0, 9.0]),
        "dense": tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 7.0, 0, 1, 8),
    }
    for name, table in tables.items():
        table.insert(keys, np.float32([[1, 2], [3, 4], [5, 6]] if name == "rows" else [1, 2, 3]))

    def write(x):
        tables["plain"].insert(x, tf.ones_like(x, tf.float32))
        return x

    spec = tf.TensorSpec([6], tf.int64, "x")
    functions = {"f": (lambda x: {n: t.lookup(x) for n, t in tables.items()}, spec)}
    path = save(tmp_path, functions | {"write": (write, spec)}, **tables)
    check_saved_model(path, ("f", {"x": queries.ravel()}), signatures=["f"])
    with pytest.raises(UnsupportedError, match="LookupTableInsertV2 cannot be converted"):
        imported(path)
