"""A stand-in for .venv whose commands are forked from a process that has done the imports.

Imports are most of the time that DVC and the stages take on tiny data. The code that runs is the
real one, with its caller's arguments, environment, folder and streams. This file is also the server
and its client, which is why it imports so little at the top.
"""

import marshal
import os
import socket
import sys

_MODULES = {"python": "", "dvc": "-m dvc", "shardsmith": "-m shardsmith"}
_PRELOADED = """
    dvc.cli.parser dvc.repo.index dvc.repo.plots dvc.repo.reproduce dvc.scm dvc.stage.run
    dulwich.porcelain networkx psutil pygit2 pyarrow.parquet pydantic.fields pydantic.type_adapter
    shardsmith.checks.validate shardsmith.cli.repository shardsmith.pipelines.near_duplicates
    shardsmith.report.page shardsmith.repository.check shardsmith.repository.tasks
"""


def start(folder):
    """Make ``folder`` such a .venv. Gives the server, which ends when its input is closed."""
    import shlex
    import subprocess

    address = str(folder / "socket")
    client = [sys.executable, "-IS", __file__, address, os.environ.get("PYTHONPATH", "")]
    (folder / "bin").mkdir()
    for name, module in _MODULES.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(client)} {module} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        return subprocess.Popen(
            [sys.executable, "-c", f"import {__name__} as own; own.serve({listener.fileno()})"],
            cwd=__file__.rpartition("tests")[0],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
        )


def serve(descriptor):
    import gc
    import importlib
    import select
    import signal

    from shardsmith.pipelines.registry import PIPELINES, pipeline_named

    for name in _PRELOADED.split():
        importlib.import_module(name)
    for name in PIPELINES:
        pipeline_named(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which reaps them
    listener = socket.socket(fileno=descriptor)
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                caller.sendall(bytes([_run_for(caller)]))
                os._exit(0)


def _run_for(caller):
    """Become the `python -m` that the caller asks for, and give its exit status."""
    import runpy

    for stream, descriptor in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(descriptor, stream)
    sys.argv, environment, sys.path[0] = marshal.loads(caller.makefile("rb").read())
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(sys.path[0])
    if "." in sys.argv[0]:  # no package: runpy warns if it finds such a module loaded
        sys.modules.pop(sys.argv[0], None)
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        return ended.code or 0
    finally:
        sys.stdout.flush()
    return 0


def _ask(address, python_path, *arguments):
    # A hook, or a copy of the library, must be found as an interpreter starts.
    if os.environ.get("PYTHONPATH", "") != python_path or os.access("shardsmith", os.F_OK):
        os.execv(sys.executable, [sys.executable, *arguments])
    assert arguments[0] == "-m"
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        folder = os.getcwd()  # noqa: PTH109 - pathlib is slow to import
        server.sendall(marshal.dumps((list(arguments[1:]), dict(os.environ), folder)))
        server.shutdown(socket.SHUT_WR)
        sys.exit((server.recv(1) or b"\1")[0])  # no answer follows a traceback


if __name__ == "__main__":
    _ask(*sys.argv[1:])
