"""Linear algebra on batches of small matrices."""

from __future__ import annotations

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import linear_algebra
from tucano.ops import Builder

_ERROR = "rounding in float32, which grows with the condition number"
_SPECTRUM_ERROR = "2e-5 of the largest value, up to 32 columns"


@decomposes("MatrixSolve", "BatchMatrixSolve", error=_ERROR)
def solve(b: Builder, x: Value, rhs: Value, *, adjoint: bool) -> Value:
    return linear_algebra.solve(b, x, rhs, adjoint=adjoint)


@decomposes("MatrixInverse", "BatchMatrixInverse", error=_ERROR)
def inverse(b: Builder, x: Value, *, adjoint: bool) -> Value:
    return linear_algebra.inverse(b, x, adjoint=adjoint)


@decomposes("MatrixTriangularSolve", "BatchMatrixTriangularSolve", error=_ERROR)
def triangular_solve(b: Builder, x: Value, rhs: Value, *, lower: bool, adjoint: bool) -> Value:
    return linear_algebra.triangular_solve(b, x, rhs, lower=lower, adjoint=adjoint)


@decomposes("MatrixSolveLs", "BatchMatrixSolveLs", error=_ERROR)
def least_squares(b: Builder, x: Value, rhs: Value, regularizer: Value, *, fast: bool) -> Value:
    if not fast:
        raise UnsupportedError("only the normal equations are decomposed", "Pass fast=True.")
    return linear_algebra.least_squares(b, x, rhs, regularizer)


@decomposes("Lu", error=_ERROR)
def lu(b: Builder, x: Value, *, output_idx_type: DType) -> list[Value]:
    return linear_algebra.lu(b, x, index_type=output_idx_type)


@decomposes("MatrixDeterminant", "BatchMatrixDeterminant", error=_ERROR)
def determinant(b: Builder, x: Value) -> Value:
    return linear_algebra.determinant(b, x)


@decomposes("LogMatrixDeterminant", error=_ERROR)
def log_determinant(b: Builder, x: Value) -> list[Value]:
    return linear_algebra.log_determinant(b, x)


@decomposes("Cholesky", "BatchCholesky", error=_ERROR)
def cholesky(b: Builder, x: Value) -> Value:
    return linear_algebra.cholesky(b, x)


@decomposes("Qr", error=_ERROR)
def qr(b: Builder, x: Value, *, full_matrices: bool) -> list[Value]:
    return linear_algebra.qr(b, x, full_matrices=full_matrices)


def _refuse_vectors(wanted: bool, remedy: str) -> None:
    if wanted:
        raise UnsupportedError("the signs of its vectors depend on TensorFlow's algorithm", remedy)


@decomposes("Svd", "BatchSvd", error=_SPECTRUM_ERROR)
def singular_values(b: Builder, x: Value, *, compute_uv: bool) -> list[Value]:
    _refuse_vectors(compute_uv, "If the singular values are enough, pass compute_uv=False.")
    no_vectors = b.fill([0], 0, x.dtype)
    return [linear_algebra.singular_values(b, x), no_vectors, no_vectors]


@decomposes("SelfAdjointEigV2", "BatchSelfAdjointEigV2", error=_SPECTRUM_ERROR)
def eigenvalues(b: Builder, x: Value, *, compute_v: bool) -> list[Value]:
    _refuse_vectors(compute_v, "If the eigenvalues are enough, use tf.linalg.eigvalsh.")
    return [linear_algebra.eigenvalues(b, x), b.fill([0], 0, x.dtype)]
