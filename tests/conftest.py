import os

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # TensorFlow's own kernels are the oracle
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TUCANO_VERIFY_IR", "1")  # after every pass, in child processes too

# Hypothesis mixes the literals of whatever source is loaded into its examples, which would make
# them depend on the order of the tests.
providers.is_local_module_file = lambda path: False

settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("TUCANO_EXAMPLES", "6")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
