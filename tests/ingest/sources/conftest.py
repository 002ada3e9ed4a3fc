"""A real Prometheus on loopback, filled by promtool, and real rrdtool."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest
import requests


def require(*programs):
    if absent := [program for program in programs if shutil.which(program) is None]:
        reason = f"{absent[0]} is not on the PATH (Debian: apt install prometheus rrdtool)"
        (pytest.fail if os.environ.get("NETANOM_REQUIRE_TOOLS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def rrdtool():
    require("rrdtool")
    return lambda *words: subprocess.run(["rrdtool", *map(str, words)], check=True, capture_output=True).stdout


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Starts a server with the samples {selector: (times, values)} and gives its address. It stops with the module."""
    require("prometheus", "promtool")
    with ExitStack() as servers:

        def start(samples, *flags):
            folder = tmp_path_factory.mktemp("prometheus")
            lines = (
                f"{name} {v!r} {t:.3f}\n"
                for name, (ts, vs) in samples.items()
                for t, v in zip(ts.tolist(), vs.tolist(), strict=True)
            )
            (folder / "samples").write_text("".join(lines) + "# EOF\n")
            (folder / "config").write_text("")
            fill = "promtool tsdb create-blocks-from openmetrics --max-block-duration=2000h samples data"
            subprocess.run(fill.split(), cwd=folder, check=True, capture_output=True)
            command = (
                "prometheus --config.file=config --storage.tsdb.path=data --storage.tsdb.retention.time=100y "
                "--web.listen-address=127.0.0.1:0"
            )
            log = servers.enter_context((folder / "log").open("w"))
            server = servers.enter_context(subprocess.Popen([*command.split(), *flags], cwd=folder, stderr=log))
            servers.callback(server.kill)
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                if port := re.search(r"Listening on.*127\.0\.0\.1:([1-9]\d*)", (folder / "log").read_text()):
                    address = f"http://127.0.0.1:{port[1]}"
                    with requests.Session() as session:
                        session.trust_env = False
                        if session.get(f"{address}/-/ready", timeout=60).ok:
                            return address
                time.sleep(0.05)
            pytest.fail((folder / "log").read_text())

        yield start
