"""`tucano.verify`."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tucano import ops
from tucano.api.comparison.calls import Caller
from tucano.api.comparison.differences import Difference, Unproven
from tucano.api.comparison.precision import Precision, precision_of
from tucano.api.comparison.runtimes import ON_GPU_IN_FLOAT16, open_runtimes
from tucano.api.comparison.signatures import SignatureComparison
from tucano.api.sources import import_options, model_file, read_source
from tucano.backends.backend import Backend
from tucano.errors import TucanoError, UsageError, VerificationError, context, in_words
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.ir import Array, Model, Signature
from tucano.runtime import compiled
from tucano.runtime.arrays import as_mapping, by_input, fit, real_values
from tucano.runtime.runners import LiteRunner
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import XNNPACK

if TYPE_CHECKING:
    from tucano.passes.quantize.samples import Sample

_LINES_IN_ERROR = 10


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The worst difference of each output over all calls and runtimes, and what ran each model."""

    reference: str
    candidate: str
    differences: list[Difference]
    # Where the models part, if they do and that can be told.
    first_difference: str | None = None
    # What could not be compared, and why.
    skipped: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(difference.passed for difference in self.differences)

    def lines(self) -> list[str]:
        """What `tucano verify` prints."""
        lines = [f"compared   {self.candidate}", f"with       {self.reference}"]
        lines += [f"skipped    {text}" for text in self.skipped]
        lines += [f"{d.verdict:<11}{d}" for d in self.differences]
        if self.first_difference:
            lines.append(f"first at   {self.first_difference}")
        remedies = (d.remedy for d in self.differences if isinstance(d, Unproven))
        return [*lines, *dict.fromkeys(remedies)]


def verify(
    reference: object,
    candidate: object,
    *,
    data: Any = None,
    tolerance: float | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    composites: Sequence[Any] = (),
    channels_last: bool | Sequence[str] = False,
    weights: str | os.PathLike[str] | None = None,
    lora_scale: float | None = None,
    lambda_tf: int | None = None,
) -> Verification:
    """Run two models on `data`, or on seeded inputs. The other arguments cut `reference`."""
    options = import_options(
        inputs,
        outputs,
        constants,
        signatures,
        tags,
        composites,
        channels_last,
        weights,
        lora_scale,
        lambda_tf,
    )
    with model_file(reference) as first, model_file(candidate) as second:
        sources = read_source(first, options), read_source(second, ImportOptions())
        return _compare(*sources, data, tolerance)


def verify_conversion(
    source: Source,
    written: Path,
    backend: Backend,
    *,
    data: Any,
    tolerance: float | None,
    samples: Sequence[Sample],
    flags: Sequence[str],
) -> Verification:
    """Raises unless the result agrees. `source.model` has been rewritten, so it is read again.

    `samples` are from the calibration, and serve the signatures that have no `data`.
    `flags` are those that asked for the verification.
    """
    options = source.options._replace(keep={}, scheme=None)
    if options.target.has_tensorflow_ops:  # the evaluator needs every node lowered
        options = options._replace(target=LiteRT())
    # The faults of XNNPACK are not worked round for a target that never uses it.
    xnnpack = not isinstance(options.target, LiteRT) or XNNPACK in options.target.delegates
    gpu = isinstance(options.target, LiteRT) and options.target.prefers_gpu
    with TemporaryDirectory() as scratch:
        result = backend.readable_form(source.model, written, Path(scratch))
        try:
            sources = read_source(source.path, options), read_source(result, ImportOptions())
            verification = _compare(*sources, data, tolerance, samples, xnnpack=xnnpack, gpu=gpu)
        except TucanoError as error:
            if error.file == result:  # a temporary path
                error.file = None
            raise
    if not verification.passed:
        raise _refusal(verification, in_words(flags))
    return verification


def _refusal(verification: Verification, flags: str) -> VerificationError:
    failed = [d for d in verification.differences if not d.passed][:_LINES_IN_ERROR]
    lines = replace(verification, differences=failed).lines()
    if all(isinstance(d, Unproven) for d in failed):
        cause = "the result cannot be shown to agree with the source, so it was not written"
        return VerificationError("\n".join([cause, *lines[:-1]]), lines[-1])
    cause = "the result differs from the source, so it was not written"
    remedy = "Give real inputs with --data, or another --tolerance."
    if all(d.remark.endswith(f"only in {compiled.NAME}") for d in failed):
        remedy = f"The file is right only for the Interpreter API. Without {flags} it is written."
    if all(d.remark.endswith(f"only {ON_GPU_IN_FLOAT16}") for d in failed):
        remedy = (
            "On these inputs the file is right only with enforce_f32. Give real ones with --data;"
            f" without {flags} it is written, and --calibration names what leaves float16's range."
        )
    return VerificationError("\n".join([cause, *lines]), remedy)


def _compare(
    first: Source,
    second: Source,
    data: Any,
    tolerance: float | None,
    samples: Sequence[Sample] = (),
    *,
    xnnpack: bool = True,
    gpu: bool = False,
) -> Verification:
    if tolerance is not None and not tolerance >= 0:
        raise UsageError(f"the tolerance cannot be {tolerance}", "Give a share such as 0.001.")
    signatures = first.model.signatures
    partners = _partners(signatures, second.model.signatures)
    with open_runtimes(first, second, xnnpack=xnnpack, gpu=gpu) as runtimes:
        same_kernels = all(isinstance(runner, LiteRunner) for runner in runtimes.matches[0].runners)
        precision = precision_of(first, second, same_kernels=same_kernels)
        precision = precision._replace(tolerance=tolerance)
        callers = {i: Caller(runtimes, signatures[i], other) for i, other in partners.items()}
        comparisons = _run_comparisons(signatures, callers, precision, data, samples)
        differences = list(_differences(signatures, comparisons))
        partings = (comparison.first_difference() for comparison in comparisons.values())
        first_difference = next(filter(None, partings), None)
        reference, candidate = runtimes.engines
    skipped = list(runtimes.notes)
    if not first.options.signatures:
        compared = {other.key for other in partners.values()}
        extra = [s.key for s in second.model.signatures if s.key not in compared]
        skipped += [f"signature {key!r}: the reference lacks it" for key in extra]
    return Verification(
        reference=reference,
        candidate=candidate,
        differences=differences,
        first_difference=first_difference,
        skipped=skipped,
    )


def _run_comparisons(
    signatures: Sequence[Signature],
    callers: Mapping[int, Caller],
    precision: Precision,
    data: Any,
    samples: Sequence[Sample],
) -> dict[int, SignatureComparison]:
    """By the position of the reference's signature, as the callers are."""
    fitting = {} if data is None else _data_by_signature(data, callers)
    comparisons = {i: SignatureComparison(caller, precision) for i, caller in callers.items()}
    # The quantizer numbers the signatures without their twins.
    twins = Model(list(signatures)).twins()
    counted = [s.graph for s in signatures if s.key is None or twins[s.key] == s.key]
    for i, comparison in comparisons.items():
        own = (s.inputs for s in samples if counted[s.signature] is signatures[i].graph)
        given = [fitting[i]] if i in fitting else list(own)
        with _naming(signatures, i):
            comparison.run(given, only_given=i in fitting and precision.tolerance is not None)
    for i in _shared_state_order(comparisons):
        with _naming(signatures, i):
            comparisons[i].run_again()
    return comparisons


def _differences(
    signatures: Sequence[Signature], comparisons: Mapping[int, SignatureComparison]
) -> Iterator[Difference]:
    for i, signature in enumerate(signatures):
        if i in comparisons:
            prefix = f"{signature.key}/" if len(signatures) > 1 else ""
            yield from (replace(d, name=prefix + d.name) for d in comparisons[i].differences())
        else:
            text = "the other model lacks this signature; choose the rest with --signature"
            name = signature.key or "the main graph"
            yield Difference(name=name, error=math.inf, allowed=0, mismatch=text)


@contextmanager
def _naming(signatures: Sequence[Signature], index: int) -> Iterator[None]:
    try:
        yield
    except TucanoError as error:
        if len(signatures) > 1:
            key = signatures[index].key
            error.cause = f"signature {key!r}: {error.cause}"
            error.remedy += f" Name its arrays as in '{key}/in0'."
        raise


def _shared_state_order(comparisons: Mapping[int, SignatureComparison]) -> list[int]:
    """What a signature writes to a variable may show only in another, if that is called next."""
    writers = [i for i, each in comparisons.items() if each.uses(ops.AssignVariable)]
    readers = [i for i, each in comparisons.items() if each.uses(ops.ReadVariable)]
    return [i for pair in product(writers, readers) if pair[0] != pair[1] for i in pair]


def _partners(ours: Sequence[Signature], theirs: Sequence[Signature]) -> dict[int, Signature]:
    """By position among ours. Where no keys match, the main graphs are compared."""
    by_key = {signature.key: signature for signature in theirs}
    return {i: by_key[s.key] for i, s in enumerate(ours) if s.key in by_key} or {0: theirs[0]}


def _data_by_signature(data: Any, callers: Mapping[int, Caller]) -> dict[int, list[Array]]:
    """Arrays named `key/input` are for that signature; the others for every one that they fit."""
    found, errors = {}, []
    with context(file=data if isinstance(data, str | os.PathLike) else None):
        arrays = as_mapping(data)
        for i, caller in callers.items():
            prefix = f"{caller.ours.signature.key}/"
            own = {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}
            if own and not any(key.startswith(prefix) for key in caller.ours.inputs):
                found[i] = _real_inputs(own, caller)
                continue
            prefixes = tuple(f"{other.ours.signature.key}/" for other in callers.values())
            shared = {
                k: x
                for k, x in arrays.items()
                if k in caller.ours.inputs or not k.startswith(prefixes)
            }
            # Once the arrays have a use, only their names can give them another.
            if not found or all(key in shared for key in caller.ours.inputs):
                try:
                    found[i] = _real_inputs(shared, caller)
                except UsageError as error:
                    errors.append(error)
        if not found:
            raise errors[0]
    return found


def _real_inputs(arrays: Mapping[str, Any], caller: Caller) -> list[Array]:
    keys, values = list(caller.ours.inputs), caller.ours.input_values
    given = by_input(arrays, keys, [value.name for value in values])
    return [
        real_values(fit(x, value.type, key), value.type)
        for x, value, key in zip(given, values, keys, strict=True)
    ]
