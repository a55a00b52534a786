import shutil
import subprocess

import pytest

from tucano.backends.c_array import write_c_array
from tucano.errors import UsageError

MAIN = """
#include <stdint.h>
#include <stdio.h>
#include "2-my model.h"
int main(void) {
  for (unsigned i = 0; i < g_2_my_model_data_size; i++) printf("%02x", g_2_my_model_data[i]);
  return (uintptr_t)g_2_my_model_data % 16;
}
"""


@pytest.mark.parametrize(("compiler", "suffix"), [("cc", ".c"), ("c++", ".cc")])
def test_the_array_compiles_to_the_same_aligned_bytes(compiler, suffix, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    (binary := tmp_path / "model.tflite").write_bytes(data := bytes(range(256)) + b"end")
    write_c_array(binary, source := tmp_path / f"2-my model{suffix}")
    (main := tmp_path / f"main{suffix}").write_text(MAIN)
    subprocess.run([compiler, "-Wall", "-Werror", source, main, "-o", tmp_path / "a"], check=True)
    assert subprocess.check_output([tmp_path / "a"], text=True) == data.hex()


def test_the_source_cannot_be_its_own_header(tmp_path):
    with pytest.raises(UsageError, match="name of a C source file"):
        write_c_array(tmp_path / "model.tflite", tmp_path / "model.h")
