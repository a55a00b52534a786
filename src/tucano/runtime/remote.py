"""An object that lives in a child process."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Self

from tucano.errors import TucanoError, VerificationError

_LONGEST_MESSAGE = 400
_REMEDY = "The inputs may not suit the model. Seeded ones can be replaced with --data."
_NO_KERNEL = "Convert it without that op, or with --keep NAME=composite, which needs no kernel."
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": ""}
# The child finds modules where the parent does, and nowhere else, such as beside a model.
_START = "import sys; sys.path[:] = sys.argv[1:]; import tucano.runtime.remote as r; r.serve({})"


class _Child:
    """A process that imports these modules, and then waits for requests."""

    def __init__(self, modules: Sequence[str] = ()) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START.format(list(modules)), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=_QUIET | dict(os.environ),
        )

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError):
            self.process.communicate()
        self.log.close()


_SPARE: ContextVar[_Child | None] = ContextVar("spare child", default=None)


@contextlib.contextmanager
def started_ahead(*modules: str) -> Iterator[None]:
    """The first `Remote` inside gets a child that has been importing these modules meanwhile."""
    token = _SPARE.set(_Child(modules))
    try:
        yield
    finally:
        if unused := _SPARE.get():
            unused.close()
        _SPARE.reset(token)


class Remote:
    """Builds `kind(*arguments)` in a child. A failure or a crash there is an error here."""

    def __init__(self, runtime: str, kind: type, *arguments: object) -> None:
        self._runtime, self._child, self._unread = runtime, _SPARE.get() or _Child(), 0
        _SPARE.set(None)
        try:
            self.call(kind, *arguments)
        except BaseException:
            self.close()
            raise

    def call(self, method: str | type, *arguments: object) -> Any:
        """Call a method of the child's object. Arguments and result are pickled."""
        return next(self.calls(method, [arguments]))

    def calls(self, method: str | type, rows: Sequence[Sequence[object]]) -> Iterator[Any]:
        """Start a call for each row of arguments, up to the first that fails, and do not wait.

        Take all the results before the next request.
        """
        assert not self._unread and self._child.process.stdin is not None
        try:
            pickle.dump((method, rows), self._child.process.stdin, pickle.HIGHEST_PROTOCOL)
            self._child.process.stdin.flush()
        except OSError:
            raise self._crash() from None
        self._unread = len(rows)
        return (self._result() for _ in rows)

    def _result(self) -> Any:
        assert self._child.process.stdout is not None
        left, self._unread = self._unread - 1, 0
        try:
            failure, result = pickle.load(self._child.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._crash() from None
        if isinstance(failure, TucanoError):
            raise failure
        if failure is not None:
            cause = f"{self._runtime} cannot run the model: {failure}"
            lacks_kernel = "unresolved custom op" in failure
            raise VerificationError(cause, _NO_KERNEL if lacks_kernel else _REMEDY)
        self._unread = left
        return result

    def _crash(self) -> VerificationError:
        self._child.log.seek(0)
        last = self._child.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        status = self._child.process.wait()
        cause = f"{self._runtime} crashed (exit {status}) {last[-_LONGEST_MESSAGE:]}"
        return VerificationError(cause, _REMEDY)

    def close(self) -> None:
        """End the child."""
        self._child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(modules: Sequence[str]) -> None:
    """The child's side: the first request builds the object, the others call its methods."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the replies
    for name in modules:
        with contextlib.suppress(ImportError):  # the request that needs it tells the user
            import_module(name)
    session = None
    while True:
        method, rows = pickle.load(sys.stdin.buffer)
        for arguments in rows:
            failure: TucanoError | str | None = None
            result = None
            try:
                if session is None:
                    session = method(*arguments)
                else:
                    result = getattr(session, method)(*arguments)
            except TucanoError as error:
                failure = error
            except Exception as error:
                text = " ".join(str(getattr(error, "message", error)).split())
                failure = text[:_LONGEST_MESSAGE] or type(error).__name__
            pickle.dump((failure, result), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            if failure is not None:
                break
