"""Run the real command in a process of its own, and strike it at a chosen file operation.

Processes are forked from a server that has done the imports, so a run takes a moment. An audit
hook sees each operation just before it happens, in the build and in the workers that it forks.
"""

import contextlib
import ctypes
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import psutil
import pydantic

from shardsmith.cli.main import main
from shardsmith.core.hashing import code_digest
from shardsmith.engine import staging
from shardsmith.pipelines.registry import PIPELINES
from shardsmith.sidecars.manifest import Manifest

_EVENTS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "shutil.rmtree"}
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [__name__, "pytest", "shardsmith.cli.build", *(f"shardsmith.pipelines.{p}" for p in PIPELINES)]
)
code_digest()  # once for all runs, even if the code is edited while the tests run
pydantic.TypeAdapter(Manifest)  # the first loads the rest of pydantic, which is most of a run


@dataclass(frozen=True)
class Strike:
    """At operation ``number`` of those that match, signal the "parent", "group" or "self".

    An operation reads "parent|worker EVENT PATH". ``action(operation)`` replaces the signal.
    """

    pattern: str
    number: int = 1
    victim: str = "parent"
    signal: int = signal.SIGKILL
    action: Callable[[str], object] | None = None
    repeats: bool = False


@dataclass(frozen=True)
class Setting:
    cwd: Path
    strike: Strike | None = None
    limits: dict = field(default_factory=dict)
    has_exchange: bool = True
    obeys_permissions: bool = False  # even as root


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    operations: list[str]

    def matching(self, pattern):
        return [line for line in self.operations if re.search(pattern, line)]

    @property
    def reused(self):
        return sum(map(int, re.findall(r"resumed with (\d+) done", self.stdout)))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {condition}"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run(argv, **setting):
    """Fails if the command hangs, prints a traceback, or leaves a process behind."""
    with started(argv, **setting) as finish:
        return finish()


@contextlib.contextmanager
def started(argv, **setting):
    """Yields the function that waits for the result."""
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder)
        arguments = (list(map(str, argv)), Setting(**setting), notes, dict(os.environ))
        process = _SERVER.Process(target=_child, args=arguments)
        process.start()

        def finish():
            process.join(90)
            assert process.exitcode is not None, "the command hangs"
            wait_until(lambda: not _members(process.pid), 20)
            out, err, log = ((notes / name).read_text() for name in ("out", "err", "log"))
            assert "Traceback" not in err, err
            return Result(process.exitcode, out, err, log.splitlines())

        try:
            yield finish
        finally:
            for pid in _members(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _members(group):
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            members += [pid] if os.getpgid(pid) == group and is_running(pid) else []
    return members


def _child(argv, setting, notes, environment):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(setting.cwd)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(_appending(notes / "out"), 1)
    os.dup2(_appending(notes / "err"), 2)
    if not setting.has_exchange:
        mock.patch.object(staging, "exchange", return_value=False).start()
    if setting.obeys_permissions and os.geteuid() == 0:
        _drop_capabilities()
    watcher = _Watcher(setting, notes)
    for limit, value in setting.limits.items():
        resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))
    if not setting.limits:  # its log would count toward them
        sys.addaudithook(watcher.see)
    status = main(argv)
    sys.stdout.flush()
    os._exit(status)


def _appending(path):
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def _drop_capabilities():
    header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, nothing) == 0


class _Watcher:
    def __init__(self, setting, notes):
        self.setting, self.notes, self.parent = setting, notes, os.getpid()
        self.log, self.matches = _appending(notes / "log"), _appending(notes / "matches")

    def see(self, event, arguments):
        if event not in _EVENTS or str(arguments[0]).startswith(str(self.notes)):
            return
        line = f"{'parent' if os.getpid() == self.parent else 'worker'} {event} {arguments[0]}"
        os.write(self.log, os.fsencode(line + "\n"))
        strike = self.setting.strike
        if strike and re.search(strike.pattern, line) and self._is_due(strike):
            if strike.action:
                strike.action(line)
            else:
                victims = {"parent": self.parent, "group": -self.parent, "self": os.getpid()}
                os.kill(victims[strike.victim], strike.signal)

    def _is_due(self, strike):
        os.write(self.matches, b".")
        if os.fstat(self.matches).st_size < strike.number:
            return False
        try:
            (self.notes / "struck").mkdir()
        except FileExistsError:
            return strike.repeats
        return True
