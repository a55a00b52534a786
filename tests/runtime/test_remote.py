import os
import subprocess
from collections import deque

import numpy as np
import pytest

import tucano
from tucano.runtime.remote import Remote, started_ahead


@pytest.fixture
def children(monkeypatch):
    started, start = [], subprocess.Popen

    def noting(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", noting)
    return started


def test_results_that_outgrow_the_pipe_wait_for_their_turn():
    arrays = [np.full(1 << 16, number) for number in range(8)]
    with Remote("a list", list, arrays) as remote:
        results = remote.calls("__getitem__", [(index,) for index in range(8)])
        np.testing.assert_array_equal(list(results), arrays)
        assert list(remote.calls("clear", [])) == []
        assert remote.call("__len__") == 8


def test_calls_end_at_the_first_that_fails():
    with Remote("a queue", deque, [1, 2, 3]) as remote:
        results = remote.calls("remove", [(1,), (9,), (2,)])
        next(results)
        with pytest.raises(tucano.VerificationError, match="a queue cannot run the model"):
            next(results)
        assert remote.call("copy") == deque([2, 3])


def test_a_child_that_ends_is_reported():
    with pytest.raises(tucano.VerificationError, match=r"a runtime crashed \(exit 3\)"):
        Remote("a runtime", os._exit, 3)


def test_only_the_first_remote_takes_the_child_that_was_started_ahead(children):
    with started_ahead("json", "no_such_module"), Remote("a list", list, [1]) as first:
        assert len(children) == 1
        with Remote("a list", list, [2]) as second:
            assert (first.call("pop"), second.call("pop")) == (1, 2)
    assert [child.poll() is None for child in children] == [False, False]


def test_a_conversion_that_fails_early_leaves_no_process(children, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(b"no model")
    with pytest.raises(tucano.InvalidModelError):
        tucano.convert(path, quantize="int8", calibration=np.zeros((4, 2), np.float32))
    assert [child.poll() is None for child in children] == [False]
