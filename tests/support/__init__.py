"""What tests share. `tests.support.tensorflow` is apart, since importing TensorFlow is slow."""

from tests.support.arrays import assert_close, random_array
from tests.support.lite import lite_ops, run_tflite, to_tflite
from tests.support.models import build_model, check_rule, evaluate, op_counts

__all__ = [
    "assert_close",
    "build_model",
    "check_rule",
    "evaluate",
    "lite_ops",
    "op_counts",
    "random_array",
    "run_tflite",
    "to_tflite",
]
