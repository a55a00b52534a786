"""Ops on the diagonals of a batch of matrices."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.shapes import zero_of
from tucano.ir import Value
from tucano.lib.sizes import as_size, as_sizes, larger, product, smaller
from tucano.ops import Builder, Size


class Band:
    """The diagonals from `low` to `high` of a matrix, packed as rows with the highest first."""

    def __init__(self, b: Builder, k: Value | None, align: str) -> None:
        bounds = [0] if k is None else as_sizes(b, k)
        if len(bounds) not in (1, 2):
            raise InvalidModelError(f"k has {len(bounds)} elements, not one or two")
        self.b, self.align = b, align
        self.low, self.high = bounds[0], bounds[-1]
        self.count = 1 if self.low is self.high else self.high - self.low + 1

    @property
    def is_main(self) -> bool:
        return self.low == self.high == 0

    @property
    def packed_rank(self) -> int:
        """One diagonal is a vector; several are a matrix."""
        if isinstance(self.count, Value):
            raise UnsupportedError("only the run knows the diagonals", "Bind k with --const.")
        return 1 if self.count == 1 else 2

    def length(self, rows: Size, columns: Size, low: Size, high: Size) -> Size:
        """Of the longest of those diagonals."""
        b = self.b
        return smaller(b, rows + smaller(b, high, 0), columns - larger(b, low, 0))

    def longest(self, rows: Size, columns: Size) -> Size:
        return self.length(rows, columns, self.low, self.high)

    def margin(self, rows: Size, columns: Size, diagonal: Value) -> Size:
        """How much padding comes before each diagonal in its packed row."""
        if self.count == 1 or self.align == "LEFT_LEFT":
            return 0
        spare = self.longest(rows, columns) - self.length(rows, columns, diagonal, diagonal)
        above, below = (spare if side == "RIGHT" else 0 for side in self.align.split("_"))
        return self.b.select(diagonal > 0, above, below)

    def unpack(
        self, packed: Value, batch: list[Size], rows: Size, columns: Size, rest: Value
    ) -> Value:
        """Matrices with these diagonals, and with `rest` elsewhere."""
        b, longest = self.b, self.longest(rows, columns)
        row, column = b.range(rows)[:, None], b.range(columns)[None]
        diagonal = column - row
        inside = (diagonal >= self.low) & (diagonal <= self.high)
        along = b.minimum(row, column) + self.margin(rows, columns, diagonal)
        sources = b.select(inside, (self.high - diagonal) * longest + along, 0)
        flat = b.reshape(packed, [*batch, product([self.count, longest])])
        return b.select(inside, b.gather(flat, sources, len(batch)), rest)


def _matrix_sizes(b: Builder, x: Value) -> list[Size]:
    if x.rank < 2:
        raise InvalidModelError(f"{x.type} is not a batch of matrices", "Check the input shapes.")
    return b.dims(x)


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
    band, length = Band(b, k, align), b.dim(x, -1)
    fitted = {num_rows.uniform, num_cols.uniform} <= {-1, x.shape[-1]}
    if band.is_main and fitted and filler.uniform == 0:
        return main_diagonal_matrix(b, x)
    least = length - smaller(b, band.high, 0), length + larger(b, band.low, 0)
    given = as_size(b, num_rows), as_size(b, num_cols)
    # -1 asks for the least size that holds the diagonals; two of them, for a square.
    square = b.select(b.scalar(larger(b, *given)) < 0, b.scalar(larger(b, *least)), 0)
    rows, columns = (
        larger(b, larger(b, *pair), as_size(b, square)) for pair in zip(least, given, strict=True)
    )
    return band.unpack(x, b.dims(x)[: -band.packed_rank], rows, columns, filler)


@lowers("MatrixSetDiag", "BatchMatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(
    b: Builder, x: Value, diagonals: Value, k: Value | None = None, *, align: str = "LEFT_LEFT"
) -> Value:
    band = Band(b, k, align)
    if band.is_main:
        return b.add(ops.MatrixSetDiag(x, diagonals))
    *batch, rows, columns = _matrix_sizes(b, x)
    return band.unpack(diagonals, batch, rows, columns, x)


@decomposes("MatrixDiagPart", "BatchMatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    b: Builder,
    x: Value,
    k: Value | None = None,
    filler: Value | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    band, (*batch, rows, columns) = Band(b, k, align), _matrix_sizes(b, x)
    flat, along = b.reshape(x, [*batch, rows * columns]), b.range(band.longest(rows, columns))
    if filler is None or band.packed_rank == 1:
        first = larger(b, -band.low, 0) * columns + larger(b, band.low, 0)
        return b.gather(flat, along * (columns + 1) + first, len(batch))
    diagonal = b.range(band.low - 1, band.high, -1)[:, None]
    along -= band.margin(rows, columns, diagonal)
    inside = (along >= 0) & (along < band.length(rows, columns, diagonal, diagonal))
    sources = along * (columns + 1) + b.maximum(-diagonal * columns, diagonal)
    return b.select(inside, b.gather(flat, b.select(inside, sources, 0), len(batch)), filler)


@decomposes("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    """A negative bound keeps that whole triangle."""
    *_, rows, columns = _matrix_sizes(b, x)
    row, column = b.range(rows)[:, None], b.range(columns)
    inside = None
    for bound, near, far in ((lower, column, row), (upper, row, column)):
        bound = b.scalar(as_size(b, bound))
        if bound.ints is None:
            within = (far - near <= bound) | (bound < 0)
        elif bound.ints[0] >= 0:
            within = far <= near + bound
        else:
            continue
        inside = within if inside is None else inside & within
    return x if inside is None else b.select(inside, x, b.constant(zero_of(x.dtype), x.dtype))
