"""An object that lives in a child process."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from typing import Any, Self

from tucano.errors import TucanoError, VerificationError

_LONGEST_MESSAGE = 400
_REMEDY = "The inputs may not suit the model. Seeded ones can be replaced with --data."
_NO_KERNEL = "Convert it without that op, or with --keep NAME=composite, which needs no kernel."
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": ""}
# The child finds modules where the parent does, and nowhere else, such as beside a model.
_START = "import sys; sys.path[:] = sys.argv[1:]; from tucano.runtime.remote import serve; serve()"


class Remote:
    """Builds `kind(*arguments)` in a child. A failure or a crash there is an error here."""

    def __init__(self, runtime: str, kind: type, *arguments: object) -> None:
        self._runtime = runtime
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_QUIET | dict(os.environ),
        )
        try:
            self.call(kind, *arguments)
        except BaseException:
            self.close()
            raise

    def call(self, method: str | type, *arguments: object) -> Any:
        """Call a method of the child's object. Arguments and result are pickled."""
        requests, replies = self._child.stdin, self._child.stdout
        assert requests is not None and replies is not None
        try:
            pickle.dump((method, arguments), requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            failure, result = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            cause = (
                f"{self._runtime} crashed (exit {self._child.wait()}) {last[-_LONGEST_MESSAGE:]}"
            )
            raise VerificationError(cause, _REMEDY) from None
        if isinstance(failure, TucanoError):
            raise failure
        if failure is not None:
            cause = f"{self._runtime} cannot run the model: {failure}"
            lacks_kernel = "unresolved custom op" in failure
            raise VerificationError(cause, _NO_KERNEL if lacks_kernel else _REMEDY)
        return result

    def close(self) -> None:
        """End the child."""
        self._child.kill()
        with contextlib.suppress(OSError):
            self._child.communicate()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve() -> None:
    """The child's side: the first request builds the object, the others call its methods."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the replies
    session = None
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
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
