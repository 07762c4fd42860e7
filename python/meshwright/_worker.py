"""Runs native code in a child process, so that nothing can abort the interpreter.

MLIR's reader may crash on damaged bytecode, a failed assertion aborts, and a device in an
endless loop cannot be stopped. Each of those costs only a worker, and the next call starts another.
"""

import atexit
import io
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

from ._tools import describe_exit
from .errors import CrashError, RunError

T = TypeVar("T")
Parameters = ParamSpec("Parameters")

# After an interrupt, how long a call may take to finish before its worker is killed.
GRACE_SECONDS = 5.0

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from meshwright._worker import serve; serve(int(sys.argv[1]))"
)


class Resident(Generic[T]):
    """A value that stays in a worker. Only there does it have the attribute `value`."""

    def __init__(self, value: T) -> None:
        self.value = value

    @property
    def is_lost(self) -> bool:
        return False


class _Ticket(Resident[Any]):
    """What stands for a `Resident` in the interpreter."""

    def __init__(self, process: "_Process", key: int) -> None:
        self.process = process
        self.key = key
        weakref.finalize(self, process.released.append, key)

    @property
    def is_lost(self) -> bool:
        return not self.process.is_alive

    def __reduce__(self) -> NoReturn:
        raise TypeError("a value on the devices cannot be pickled or copied; use numpy.asarray")


def _dump(message: object, get_key: Callable[[Any], int]) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            return get_key(obj) if isinstance(obj, Resident) else None

    buffer = io.BytesIO()
    Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
    return buffer.getvalue()


def _load(data: bytes, get_resident: Callable[[int], Resident[Any]]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Resident[Any]:
            return get_resident(key)

    return Unpickler(io.BytesIO(data)).load()


def _get_directory() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


class _Process:
    """The interpreter's end of one child process."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.released: deque[int] = deque()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_offset = 0
        self._connection, theirs = Pipe()
        path = [*map(str, sys.path), str(Path(__file__).parents[1])]
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                # Ctrl-C is for the interpreter to handle.
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return not self._connection.closed and self._child.poll() is None

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        assert self._child.stdin
        for file in (self._connection, self._child.stdin, self._log):
            file.close()

    def _get_key(self, ticket: _Ticket) -> int:
        if ticket.process is not self:
            raise RunError(
                "the array is lost: its devices have crashed, or were stopped by a timeout or an "
                "interrupt, or belong to the process that this one was forked from"
            )
        return ticket.key

    def _read_log(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        data = os.pread(self._log.fileno(), size - self._log_offset, self._log_offset)
        self._log_offset += len(data)
        return data.decode(errors="replace")

    def exchange(self, request: object) -> Any:
        data = _dump(request, self._get_key)
        released = [self.released.popleft() for _ in range(len(self.released))]
        try:
            self._connection.send((released, _get_directory()))
            self._connection.send_bytes(data)
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            ending = describe_exit(self._child.wait())
            log = self._read_log()
            # How the C++ library and LLVM say it.
            if "std::bad_alloc" in log or "LLVM ERROR: out of memory" in log:
                raise CrashError(f"the {self.role} ran out of memory") from None
            raise CrashError(f"the {self.role} ended with {ending}\n{log}".strip()) from None
        result, error, is_last = _load(reply, lambda key: _Ticket(self, key))
        if is_last:
            self.kill()
        log = self._read_log()
        if error:
            if log:
                error.add_note(log.strip())
            raise error
        if log:
            sys.stderr.write(log)
        return result


class Worker:
    """Calls functions of this package in a child process, one at a time."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._lock = threading.Lock()
        self._process: _Process | None = None
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._disown)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.close()
            self._process = None

    def _disown(self) -> None:
        self._lock = threading.Lock()
        if self._process:
            self._process.close()
            self._process = None

    def call(
        self, function: Callable[Parameters, T], *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> T:
        with self._lock:
            if not self._process or not self._process.is_alive:
                self.stop()
                self._process = _Process(self._role)
            process = self._process
            reply: Future[T] = Future()

            def exchange() -> None:
                # A script may have made this signal fatal, and the worker may be gone.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
                try:
                    reply.set_result(process.exchange((function, args, kwargs)))
                except BaseException as error:
                    reply.set_exception(error)

            try:
                # On a thread of its own, so that an interrupt cannot cut a message in two.
                threading.Thread(target=exchange, daemon=True).start()
                if error := reply.exception():
                    # The frames of that thread say nothing about the cause.
                    raise error.with_traceback(None)
                return reply.result()
            finally:
                try:
                    wait([reply], GRACE_SECONDS)
                finally:
                    if not reply.done():
                        process.kill()
                        wait([reply], GRACE_SECONDS)


# Two, so that a program that crashes the compiler costs no array.
compiler = Worker("compiler")
devices = Worker("devices' process")


class _Server:
    """The child's end."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._residents: dict[int, Resident[Any]] = {}
        self._keys = itertools.count()

    def _keep(self, resident: Resident[Any]) -> int:
        key = next(self._keys)
        self._residents[key] = resident
        return key

    def reply(self, result: object, error: Exception | None, *, is_last: bool = False) -> None:
        self._connection.send_bytes(_dump((result, error, is_last), self._keep))

    def answer(self) -> None:
        released, directory = self._connection.recv()
        for key in released:
            del self._residents[key]
        # A relative path, as in a pass's options, means what it does in the interpreter.
        if directory:
            with suppress(OSError):
                os.chdir(directory)
        request = self._connection.recv_bytes()
        try:
            function, args, kwargs = _load(request, self._residents.__getitem__)
            self.reply(function(*args, **kwargs), None)
        except Exception as error:
            self.reply(None, error)


_server: _Server


def serve(descriptor: int) -> None:
    """The child's main function."""
    global _server

    def exit_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    _server = _Server(Connection(descriptor))
    while True:
        _server.answer()


def give_up(error: Exception) -> NoReturn:
    """In the child, ends the current call with `error`, and the process with it."""
    _server.reply(None, error, is_last=True)
    os._exit(1)
