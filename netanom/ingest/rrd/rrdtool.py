"""The rows of .rrd files, by way of the `rrdtool` program: their layout depends on the machine that wrote them."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from netanom.core.errors import InputError


class Archive(NamedTuple):
    """One archive of averages in an .rrd file."""

    name: str
    text: bytes
    """As `rrdtool fetch` prints it."""
    step: int
    counts: bool
    """Whether its data sources are counters, so that the values are amounts a second."""
    coarser: list[float]
    """The steps of the file's archives that reach further back."""


def read_archives(files: list[tuple[str, bytes]], bin_seconds: float | None) -> list[Archive]:
    """Of each named file's archives the finest, or the longest whose rows add up to `bin_seconds`."""
    if not files:
        return []
    names = [name for name, _ in files]
    with tempfile.TemporaryDirectory() as folder:  # Copies have plain names, and no poller updates them meanwhile.
        for number, (_, data) in enumerate(files):
            Path(folder, f"{number}.rrd").write_bytes(data)
        infos = _run([f"info {number}.rrd" for number in range(len(files))], names, folder)
        plans = [_choose(info.decode("latin-1"), name, bin_seconds) for info, name in zip(infos, names, strict=True)]
        commands = [f"fetch {number}.rrd AVERAGE {period}" for number, (_, period) in enumerate(plans)]
        texts = _run(commands, names, folder)
    return [archive._replace(text=text) for (archive, _), text in zip(plans, texts, strict=True)]


def _choose(info: str, name: str, bin_seconds: float | None) -> tuple[Archive, str]:
    """The archive to read, and the arguments that make `fetch` take exactly that one."""
    facts = dict(re.findall(r'(?m)^(\S+) = "?([^"\n]*)', info))
    functions = {key.removesuffix(".cf"): value for key, value in facts.items() if key.endswith(".cf")}
    archives = [
        archive
        for archive, function in functions.items()  # The peak of one value is also its average, and `fetch` knows it.
        if function == "AVERAGE" or (function in ("MAX", "MIN", "LAST") and facts[f"{archive}.pdp_per_row"] == "1")
    ]
    if not archives:
        raise InputError(f"{name} has no archive of averages, and peaks or last values are not a bin's traffic.")
    steps = [int(facts["step"]) * int(facts[f"{archive}.pdp_per_row"]) for archive in archives]
    spans = [step * int(facts[f"{archive}.rows"]) for step, archive in zip(steps, archives, strict=True)]
    length = bin_seconds or min(steps)
    fitting = [(span, -step) for span, step in zip(spans, steps, strict=True) if length % step == 0]
    span, step = max(fitting, default=(spans[steps.index(min(steps))], -min(steps)))
    step, types = -step, {value for key, value in facts.items() if key.startswith("ds[") and key.endswith(".type")}
    end = int(facts["last_update"]) // step * step
    coarser = [float(other) for other, reach in zip(steps, spans, strict=True) if reach > span and other > length]
    # `fetch` gives the bins that hold `start` and `end`, and all between.
    return Archive(name, b"", step, types != {"GAUGE"}, coarser), f"-r {step} -s {end - span} -e {end - 1}"


def _run(commands: list[str], names: list[str], folder: str) -> list[bytes]:
    """What one rrdtool process prints for each command."""
    if (program := shutil.which("rrdtool")) is None:
        raise InputError(
            f"{names[0]} needs the program rrdtool, which is not on the PATH. Install it (Debian: apt install "
            "rrdtool), or give the output of `rrdtool fetch FILE AVERAGE`."
        )
    environment = {key: value for key, value in os.environ.items() if key != "RRDCACHED_ADDRESS"} | {"LC_ALL": "C"}
    script = "".join(f"{command}\n" for command in commands).encode()
    done = subprocess.run([program, "-"], input=script, cwd=folder, env=environment, capture_output=True, check=False)
    pieces = re.split(rb"\n?^(OK|ERROR:) ?(.*)\n", done.stdout, flags=re.M)
    outputs, verdicts, reasons = pieces[0:-1:3], pieces[1::3], pieces[2::3]
    for at, name in enumerate(names):
        if at >= len(verdicts) or verdicts[at] != b"OK":
            reason = reasons[at].decode("latin-1").replace(f"{at}.rrd", name) if at < len(reasons) else "it stopped"
            raise InputError(
                f"rrdtool cannot read {name}: {reason}. If it comes from another kind of machine, "
                "run `rrdtool fetch FILE AVERAGE` there and give the output."
            )
    return outputs
