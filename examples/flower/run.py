"""Run the app on this machine: a SuperLink, a SuperNode for each of the first clients, `flwr run`.

python examples/flower/run.py DATASET [NODES]

Everything listens on the loopback, and nothing is installed or reported.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(sys.executable).parent


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def wait_for(port: int, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    sys.exit(f"{process.args} has stopped. Run it alone to see why.")


def stop(process: subprocess.Popen[bytes]) -> None:
    """The processes that it started for the app end with it."""
    process.terminate()
    process.wait()


def main(dataset: str, nodes: str = "4") -> None:
    folder = Path(dataset).resolve()
    clients = sorted(path.parent for path in folder.glob("client_*/dataset_dict.json"))
    if not clients or not (folder / "dataset_dict.json").exists():
        sys.exit(f"{folder}: needs to be split with --format huggingface, clients and a holdout.")
    clients = clients[: int(nodes)]
    link, *ports = free_ports(1 + len(clients))
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        connection = f'[superlink.here]\naddress = "127.0.0.1:{link}"\ninsecure = true\n'
        (home / "config.toml").write_text(f'[superlink]\ndefault = "here"\n{connection}')
        os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
        os.environ.update(FLWR_HOME=str(home), no_proxy="127.0.0.1")

        def start(program: str, port: int, *flags: str) -> None:
            command = [program, "--insecure", "--host=127.0.0.1", f"--port={port}", *flags]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(command, **quiet)
            stack.callback(stop, process)
            wait_for(port, process)

        start("flower-superlink", link, "--disable-runtime-dependency-installation")
        for port, client in zip(ports, clients, strict=True):
            own = f"--node-config=data={json.dumps(str(client))}"
            start("flower-supernode", port, f"--superlink=127.0.0.1:{link}", own)
        config = f"--run-config=data={json.dumps(str(folder))} nodes={len(clients)}"
        subprocess.run(
            ["flwr", "run", Path(__file__).parent, "here", "--stream", config], check=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
