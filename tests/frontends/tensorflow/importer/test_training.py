"""A checkpoint of a training run converts to its network, or asks for the outputs."""

import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import tucano
from tests.support import assert_close, random_array
from tests.support.sources import session, v1
from tucano.errors import UsageError

X = random_array((4, 3))


def placeholders():
    return v1.placeholder(tf.float32, [4, 3], "x"), v1.placeholder(tf.float32, name="y")


def queue():
    fifo = v1.PaddingFIFOQueue(8, [tf.float32] * 2, [[3], [2]])
    fifo.enqueue([v1.placeholder(tf.float32, [3]), v1.placeholder(tf.float32, [2])])
    v1.summary.scalar("full", tf.cast(fifo.size(), tf.float32) / 8)
    pairs = zip(fifo.dequeue_many(4), [[None, 3], [None, 2]], strict=True)
    return [v1.placeholder_with_default(*pair) for pair in pairs]


def dataset():
    data = v1.data.Dataset.from_tensors((X, X[:, :2]))
    return v1.data.make_one_shot_iterator(data).get_next()


def network(x, width=2):
    first, second = v1.get_variable("first", [3, 5]), v1.get_variable("second", [5, width])
    hidden = tf.nn.relu(x @ first)
    v1.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
    return tf.add(hidden @ second, v1.get_variable("bias", [width]), "logits")


def cross_entropy(y, logits):
    hits = tf.equal(tf.argmax(logits, 1), tf.argmax(y, 1))
    tf.reduce_mean(tf.cast(hits, tf.float32), name="accuracy")
    return tf.reduce_mean(v1.nn.softmax_cross_entropy_with_logits_v2(y, logits)), logits


def summarized(y, logits):
    v1.summary.histogram("scores", scores := tf.nn.softmax(logits))
    return v1.losses.softmax_cross_entropy(y, logits), scores


def by_hand(y, logits):
    scores = tf.nn.softmax(logits)
    return -tf.reduce_sum(y * tf.math.log(tf.clip_by_value(scores, 1e-9, 1) + 1e-9)), scores


def logistic(y, logits):
    tf.reduce_mean(y * tf.cast(logits > 0, tf.float32), name="recall")
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, logits)), logits


def squares_and_decay(y, logits):
    decay = v1.placeholder(tf.float32, name="decay")
    penalty = tf.add_n([tf.nn.l2_loss(w) for w in v1.trainable_variables()])
    return tf.reduce_mean(tf.square(logits - y)) + decay * penalty, logits


def save(opened, loss, folder):
    step = v1.train.get_or_create_global_step()
    rate = v1.train.exponential_decay(v1.placeholder(tf.float32, [], "rate"), step, 10, 0.5)
    with tf.control_dependencies([v1.train.AdamOptimizer(rate).minimize(loss, step)]):
        v1.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
    v1.summary.merge_all()
    opened.run(v1.global_variables_initializer())
    return v1.train.Saver().save(opened, str(folder / "model")) + ".meta"


@pytest.mark.parametrize(
    ("data", "judge"),
    [
        *((placeholders, f) for f in (cross_entropy, by_hand, logistic, squares_and_decay)),
        (queue, summarized),
        (dataset, squares_and_decay),
    ],
)
def test_the_network_is_found_between_the_data_and_the_loss(data, judge, tmp_path):
    with session() as opened:
        x, y = data()
        loss, prediction = judge(y, network(x))
        path = save(opened, loss, tmp_path)
        expected = opened.run(prediction, {x: X})
    results = tucano.run(tucano.convert(path).data, [X])
    assert list(results) == [prediction.op.name]
    assert_close(list(results.values()), [expected])


@pytest.mark.parametrize("functional", [False, True])
def test_a_switch_behind_the_last_layer_is_no_label(functional, tmp_path, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", functional)
    with session() as opened:
        x, y = queue()
        training = v1.placeholder(tf.bool, name="is_training")
        scaled = network(x) * v1.cond(training, lambda: 0.9, lambda: 1.0)
        loss, scores = summarized(y, scaled)
        path = save(opened, loss, tmp_path)
        expected = opened.run(scores, {x: X, training: False})
    cut = {x.op.name: [4, 3]} if functional else None
    data = tucano.convert(path, inputs=cut, constants={"is_training": False}).data
    assert_close(list(tucano.run(data, [X]).values()), [expected])


@pytest.mark.parametrize("named", [False, True])
def test_without_labels_the_loss_is_not_taken_for_the_output(named, tmp_path):
    with session() as opened:
        x = v1.placeholder(tf.float32, [4, 3], "x")
        decoded = network(x, 3)
        if named:
            tf.identity(decoded, "decoded")
        path = save(opened, tf.reduce_mean(tf.square(decoded - x)), tmp_path)
    if named:
        assert [y.name for y in tucano.inspect(path).signatures[0].outputs] == ["decoded"]
    else:
        with pytest.raises(UsageError, match="`outputs`"):
            tucano.convert(path)


def test_what_a_layer_left_dangling_does_not_displace_the_network(monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
    with session() as opened:
        x, training = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.bool)
        tf.zeros([tf.shape(x)[0], 2], name="cell/zeros")
        y = tf.multiply(x, v1.cond(training, lambda: 0.9, lambda: 1.0), "y")
        v1.summary.histogram("y_values", y)
    assert [y.name for y in tucano.inspect(opened.graph_def).signatures[0].outputs] == ["y"]


@pytest.mark.parametrize("name", ["model.index", "model.data-00000-of-00001", "checkpoint"])
def test_no_output_replaces_a_file_of_the_checkpoint(name, tmp_path):
    with session() as opened:
        x, y = placeholders()
        path = save(opened, cross_entropy(y, network(x))[0], tmp_path)
    with pytest.raises(UsageError, match="a part of the model"):
        tucano.convert(path, tmp_path / name, to="tflite")
