"""A real `dask scheduler` and real `dask worker` processes, on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from distributed import Client, Future

import shardsmith
from shardsmith.core.hashing import code_digest
from tests.support.launcher import wait_until

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Stands in for an environment without the package, which this one has installed.
_WITHOUT = "import sys; sys.modules['shardsmith'] = None"
_DASK = "from dask.__main__ import main; main()"


class DaskCluster:
    """Workers run a copy of the package, in a folder of their own. The scheduler has none."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.code = self.copy_code("code")
        code_digest.cache_clear()  # as copied, even if the code is edited while the tests run
        code_digest()
        self.file = folder / "scheduler.json"
        flags = ["--port", "0", "--scheduler-file", str(self.file)]
        self.scheduler = self._start(["scheduler", *flags], None)

    @property
    def address(self):
        text = wait_until(lambda: self.file.exists() and self.file.read_text().strip())
        return json.loads(text)["address"] if text.endswith("}") else self.address

    def copy_code(self, name):
        shutil.copytree(Path(shardsmith.__file__).parent, self.folder / name / "shardsmith")
        return self.folder / name

    def add_worker(self, code, threads=1):
        flags = ["--no-nanny", "--nthreads", str(threads), "--local-directory", str(self.folder)]
        return self._start(["worker", "--scheduler-file", str(self.file), *flags], code)

    def await_workers(self, count):
        with Client(self.address, set_as_default=False, timeout=60) as client:
            wait_until(lambda: len(client.nthreads()) == count)

    def _start(self, words, code):
        script = _DASK if code else f"{_WITHOUT}; {_DASK}"
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-c", script, *words, *_QUIET],
                cwd=self.folder,
                env={**os.environ, "PYTHONPATH": str(code or "")},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        # Dask keeps this thread for good. Beside it, no later test's workers could be forked.
        if callbacks := Future._cb_executor:
            callbacks.shutdown()
            Future._cb_executor = None
