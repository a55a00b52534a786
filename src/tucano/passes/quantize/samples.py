"""Calibration samples: read one at a time, checked, and kept in a file for several passes."""

from __future__ import annotations

import os
import pickle
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tucano.errors import UsageError, context, shell_word, suggestion
from tucano.ir import Array, Model, Signature
from tucano.runtime.arrays import SAVE_ARRAYS, as_mapping, by_input, fit, load_arrays

# One sample in so many is held out, up to a most. With fewer than that in all, none is.
_HELD_OUT_ONE_IN = 4
_MOST_HELD_OUT = 100


class Sample(NamedTuple):
    """The inputs of one call, checked and in the model's order."""

    # The position of its signature in the model.
    signature: int
    inputs: list[Array]
    name: str


class SampleFile:
    """Samples on disk, so that a generator is read only once and memory stays bounded."""

    def __init__(self, path: Path, data: Any, model: Model) -> None:
        self.path = path
        self.offsets: list[int] = []
        self._signatures: list[int] = []
        named = context(file=data if isinstance(data, str | os.PathLike) else None)
        with open(path, "wb") as file, named:
            for name, raw in _raw_samples(data):
                for sample in _checked(model, name, raw):
                    self.offsets.append(file.tell())
                    self._signatures.append(sample.signature)
                    pickle.dump(sample, file, pickle.HIGHEST_PROTOCOL)
            if not self.offsets:
                raise UsageError("the calibration data has no samples", "Give about a hundred.")

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: int) -> Sample:
        with open(self.path, "rb") as file:
            file.seek(self.offsets[index])
            sample: Sample = pickle.load(file)
        return sample

    def signature_of(self, index: int) -> int:
        return self._signatures[index]

    def some_of(self, indices: Sequence[int], count: int) -> list[int]:
        """About `count` of these, from all over them, and of each signature that they have."""
        chosen = set()
        for signature in set(map(self.signature_of, indices)) if count else ():
            own = [i for i in indices if self._signatures[i] == signature]
            share = -(-count * len(own) // len(indices))
            chosen |= {own[i * len(own) // share] for i in range(share)}
        return sorted(chosen)

    def split(self, *, in_order: bool) -> tuple[list[int], list[int]]:
        """The indices of the samples to fit on, and of those to judge on.

        Each signature's are split apart, and too few serve for both. For a model with state they
        stay `in_order`, so the last ones are held out.
        """
        fitting: list[int] = []
        judging: list[int] = []
        for signature in set(self._signatures):
            own = [i for i, other in enumerate(self._signatures) if other == signature]
            count = min(len(own) // _HELD_OUT_ONE_IN, _MOST_HELD_OUT)
            # Not at even steps, which may be in step with the classes of sorted data.
            order = np.random.default_rng(0).permutation(own).tolist()
            held_out = set((own[::-1] if in_order else order)[:count])
            fitting += [i for i in own if i not in held_out]
            judging += held_out or own
        return sorted(fitting), sorted(judging)


def _raw_samples(data: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(data, str | os.PathLike) and Path(data).is_dir():
        for file in sorted(Path(data).iterdir()):
            if file.suffix.lower() in (".npy", ".npz") and not file.name.startswith("."):
                yield shell_word(file.name), load_arrays(file)
        return
    if isinstance(data, str | os.PathLike):
        data = _stacked_file(Path(data))
    elif isinstance(data, Mapping | np.ndarray):
        data = _unstacked({name: (len(x), iter(x)) for name, x in as_mapping(data).items()})
    elif callable(data):
        data = data()
    for number, raw in enumerate(data):
        yield str(number), raw


def _unstacked(columns: Mapping[str, tuple[int, Iterator[Any]]]) -> Iterator[dict[str, Any]]:
    counts = {name: count for name, (count, _) in columns.items()}
    if len(set(counts.values())) > 1:
        raise UsageError(f"the arrays hold different numbers of samples: {counts}", SAVE_ARRAYS)
    for row in zip(*(rows for _, rows in columns.values()), strict=True):
        yield dict(zip(columns, row, strict=True))


def _stacked_file(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with ExitStack() as stack:
            members: dict[str, IO[bytes]] = {"in0": stack.enter_context(open(path, "rb"))}
            if zipfile.is_zipfile(path):
                archive = stack.enter_context(zipfile.ZipFile(path))
                members = {n.removesuffix(".npy"): archive.open(n) for n in archive.namelist()}
            yield from _unstacked({name: _rows(file) for name, file in members.items()})
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = (
            getattr(error, "strerror", None) or "it is not an .npz or .npy file of stacked arrays"
        )
        raise UsageError(f"cannot be read: {cause}", SAVE_ARRAYS) from error


def _rows(file: IO[bytes]) -> tuple[int, Iterator[Array]]:
    """The entries of an .npy along its first axis, without loading them all."""
    major, _ = np.lib.format.read_magic(file)
    read = (
        np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    )
    (count, *shape), column_major, dtype = read(file)
    if column_major:
        file.seek(0)
        return count, iter(np.lib.format.read_array(file, allow_pickle=False))
    size = int(np.prod(shape)) * dtype.itemsize
    return count, (np.frombuffer(file.read(size), dtype).reshape(shape) for _ in range(count))


def _checked(model: Model, name: str, raw: Any) -> list[Sample]:
    """`raw` may be a pair of a signature's key and its arrays."""
    keys = [signature.key for signature in model.signatures]
    try:
        position = 0
        if isinstance(raw, tuple) and len(raw) == 2 and isinstance(raw[0], str):
            raw = model.dropped_twins.get(raw[0], raw[0]), raw[1]
            if raw[0] not in keys:
                raise UsageError(
                    f"there is no signature {raw[0]!r}", suggestion(raw[0], map(str, keys))
                )
            position, raw = keys.index(raw[0]), raw[1]
        signature = model.signatures[position]
        return [Sample(position, _arrays(signature, x), name) for x in _unbatched(signature, raw)]
    except UsageError as error:
        raise UsageError(f"calibration sample {name}: {error.cause}", error.remedy) from None


def _unbatched(signature: Signature, raw: Any) -> list[Sequence[Array]]:
    """For a model of one sample at a time, a batch is as many samples."""
    values = signature.graph.inputs
    named = by_input(as_mapping(raw), signature.input_keys, [value.name for value in values])
    given = [np.asarray(x) for x in named]
    shapes = [value.type.shape or () for value in values]
    single = all(s[:1] == (1,) and x.ndim == len(s) for x, s in zip(given, shapes, strict=True))
    if single and len({len(x) for x in given}) == 1 and len(given[0]) > 1:
        return [[x[i : i + 1] for x in given] for i in range(len(given[0]))]
    return [given]


def _arrays(signature: Signature, given: Sequence[Array]) -> list[Array]:
    values, keys = signature.graph.inputs, signature.input_keys
    arrays = [fit(x, value.type, key) for x, value, key in zip(given, values, keys, strict=True)]
    for key, array in zip(keys, arrays, strict=True):
        if array.dtype.kind == "f" and not (array < np.inf).all():  # a mask may have -inf
            raise UsageError(f"the input {key!r} has a NaN or an infinity", "Leave the sample out.")
    return arrays
