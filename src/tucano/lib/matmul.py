"""The matrix product with NumPy's rules, and with adjoints."""

from __future__ import annotations

from tucano.ir import Value
from tucano.lib.arithmetic import conjugate
from tucano.ops import Builder


def matmul(b: Builder, x: Value, y: Value, adj_x: bool = False, adj_y: bool = False) -> Value:
    """An adjoint is conjugated as well as transposed. The batch axes broadcast."""
    return b.matmul(conjugate(b, x) if adj_x else x, conjugate(b, y) if adj_y else y, adj_x, adj_y)


def matmul_with_vectors(
    b: Builder, x: Value, y: Value, adj_x: bool = False, adj_y: bool = False
) -> Value:
    """A vector counts as a row on the left and as a column on the right, and has no adjoint."""
    if y.rank == 1:
        return b.squeeze(matmul_with_vectors(b, x, y[:, None]), -1)
    if x.rank == 1:
        return b.squeeze(matmul(b, x[None], y), -2)
    return matmul(b, x, y, adj_x, adj_y)
