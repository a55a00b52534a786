"""The diagonals of a batch of matrices: making, setting, taking and keeping them."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import Value
from tucano.lib.arithmetic import zero_of
from tucano.lib.sizes import as_size, larger, product, smaller
from tucano.ops import Builder, Size


class Band:
    """The diagonals from `low` to `high` of a matrix, packed as rows with the highest first.

    The main diagonal is 0, and those above it are positive. A diagonal that is shorter than its
    row starts at the left, unless those above, or the others, are to end at the right.
    """

    def __init__(
        self,
        b: Builder,
        low: Size,
        high: Size,
        *,
        above_right: bool = False,
        below_right: bool = False,
    ) -> None:
        self.b = b
        self.low, self.high = low, high
        self._at_right = above_right, below_right
        self.count = 1 if self.low is self.high else self.high - self.low + 1

    @property
    def is_main(self) -> bool:
        return self.low == self.high == 0

    @property
    def packed_rank(self) -> int:
        """One diagonal is a vector; several are a matrix."""
        if isinstance(self.count, Value):
            raise UnsupportedError("only the run knows the diagonals", "Bind them with --const.")
        return 1 if self.count == 1 else 2

    def length(self, rows: Size, columns: Size, low: Size, high: Size) -> Size:
        """Of the longest of those diagonals."""
        b = self.b
        return smaller(b, rows + smaller(b, high, 0), columns - larger(b, low, 0))

    def longest(self, rows: Size, columns: Size) -> Size:
        return self.length(rows, columns, self.low, self.high)

    def margin(self, rows: Size, columns: Size, diagonal: Value) -> Size:
        """How much padding comes before each diagonal in its packed row."""
        if self.count == 1 or not any(self._at_right):
            return 0
        padding = self.longest(rows, columns) - self.length(rows, columns, diagonal, diagonal)
        above, below = (padding if at_right else 0 for at_right in self._at_right)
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


def from_diagonals(
    b: Builder, x: Value, band: Band, num_rows: Value, num_cols: Value, filler: Value
) -> Value:
    """Matrices with the packed diagonals `x`, and `filler` elsewhere. A size may be -1."""
    length = b.dim(x, -1)
    fitted = {num_rows.uniform, num_cols.uniform} <= {-1, x.shape[-1]}
    if band.is_main and fitted and filler.uniform == 0:
        return b.add(ops.MatrixDiag(x))
    least = length - smaller(b, band.high, 0), length + larger(b, band.low, 0)
    given = as_size(b, num_rows), as_size(b, num_cols)
    # -1 asks for the least size that holds the diagonals; two of them, for a square.
    square = b.select(b.scalar(larger(b, *given)) < 0, b.scalar(larger(b, *least)), 0)
    rows, columns = (
        larger(b, larger(b, *pair), as_size(b, square)) for pair in zip(least, given, strict=True)
    )
    return band.unpack(x, b.dims(x)[: -band.packed_rank], rows, columns, filler)


def set_diagonals(b: Builder, x: Value, band: Band, diagonals: Value) -> Value:
    """`x` with the packed `diagonals` in place of its own."""
    if band.is_main:
        return b.add(ops.MatrixSetDiag(x, diagonals))
    *batch, rows, columns = _matrix_sizes(b, x)
    return band.unpack(diagonals, batch, rows, columns, x)


def take_diagonals(b: Builder, x: Value, band: Band, filler: Value | None = None) -> Value:
    """The diagonals, packed. Several need a `filler` for the rows that they do not fill."""
    *batch, rows, columns = _matrix_sizes(b, x)
    flat, along = b.reshape(x, [*batch, rows * columns]), b.range(band.longest(rows, columns))
    if filler is None or band.packed_rank == 1:
        first = larger(b, -band.low, 0) * columns + larger(b, band.low, 0)
        return b.gather(flat, along * (columns + 1) + first, len(batch))
    diagonal = b.range(band.low - 1, band.high, -1)[:, None]
    along -= band.margin(rows, columns, diagonal)
    inside = (along >= 0) & (along < band.length(rows, columns, diagonal, diagonal))
    sources = along * (columns + 1) + b.maximum(-diagonal * columns, diagonal)
    return b.select(inside, b.gather(flat, b.select(inside, sources, 0), len(batch)), filler)


def keep_band(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    """Zeros beyond that many diagonals below and above. A negative count keeps that triangle."""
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
