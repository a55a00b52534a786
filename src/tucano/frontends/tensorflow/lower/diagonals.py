"""Ops on the diagonals of a batch of matrices."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib.axes import flatten
from tucano.lib.diagonals import Band, from_diagonals, keep_band, set_diagonals, take_diagonals
from tucano.lib.sizes import as_sizes, product
from tucano.ops import Builder


def _band(b: Builder, k: Value | None, align: str) -> Band:
    bounds = [0] if k is None else as_sizes(b, k)
    if len(bounds) not in (1, 2):
        raise InvalidModelError(f"k has {len(bounds)} elements, not one or two")
    above, below = align.startswith("RIGHT"), align.endswith("RIGHT")
    return Band(b, bounds[0], bounds[-1], above_right=above, below_right=below)


@lowers("MatrixDiag", "BatchMatrixDiag")
def main_diagonal_matrix(b: Builder, x: Value) -> Value:
    return b.add(ops.MatrixDiag(x))


@decomposes("MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(
    b: Builder,
    x: Value,
    k: Value,
    num_rows: Value,
    num_cols: Value,
    filler: Value,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    return from_diagonals(b, x, _band(b, k, align), num_rows, num_cols, filler)


@lowers("MatrixSetDiag", "BatchMatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(
    b: Builder, x: Value, diagonals: Value, k: Value | None = None, *, align: str = "LEFT_LEFT"
) -> Value:
    return set_diagonals(b, x, _band(b, k, align), diagonals)


@decomposes("MatrixDiagPart", "BatchMatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    b: Builder,
    x: Value,
    k: Value | None = None,
    filler: Value | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    return take_diagonals(b, x, _band(b, k, align), filler)


@decomposes("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    return keep_band(b, x, lower, upper)


@decomposes("Diag")
def diagonal_tensor(b: Builder, x: Value) -> Value:
    return b.reshape(b.add(ops.MatrixDiag(flatten(b, x))), b.dims(x) * 2)


@decomposes("DiagPart")
def diagonal_part(b: Builder, x: Value) -> Value:
    dims = b.dims(x)[: x.rank // 2]
    count = product(dims)
    return b.reshape(b.gather(flatten(b, x), b.range(count) * (count + 1)), dims)
