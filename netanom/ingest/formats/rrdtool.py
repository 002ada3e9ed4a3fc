"""The rows of .rrd files, by way of the `rrdtool` program: their layout depends on the machine that wrote them.

A file holds several *archives* of the same traffic, each with its own *step*, the seconds that a row covers.
`rrdtool info` lists them, `rrdtool fetch` prints the chosen one, and `rrd_output` parses that text.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from netanom.core.errors import InputError

_VERDICT = re.compile(rb"\n?^(OK.*|ERROR:.*)\n", re.M)
"""The line with which rrdtool ends the output of each command."""


class Archive(NamedTuple):
    """One archive of averages in an .rrd file."""

    name: str
    step: int
    has_counters: bool
    """Whether its data sources are counters, so that the values are amounts a second."""
    coarser: list[float]
    """The steps of the file's archives that reach further back."""
    arguments: str
    """What makes `rrdtool fetch` take exactly this archive."""
    text: bytes = b""
    """As `rrdtool fetch` prints it."""


def read_archives(files: list[tuple[str, bytes]], bin_seconds: float | None) -> list[Archive]:
    """Fetch one archive from each file.

    Args:
        files: The name and the content of each .rrd file.
        bin_seconds: The wanted length of a bin. Of the archives whose step divides it, the one that reaches furthest
            back is taken. Without it, the archive with the shortest step is taken.
    """
    if not files:
        return []
    names = [name for name, _ in files]
    with tempfile.TemporaryDirectory() as folder:  # Copies have plain names, and no poller updates them meanwhile.
        for number, (_, data) in enumerate(files):
            Path(folder, f"{number}.rrd").write_bytes(data)
        infos = _run([f"info {number}.rrd" for number in range(len(files))], names, folder)
        archives = [_choose(info.decode("latin-1"), name, bin_seconds) for info, name in zip(infos, names, strict=True)]
        commands = [f"fetch {number}.rrd AVERAGE {archive.arguments}" for number, archive in enumerate(archives)]
        texts = _run(commands, names, folder)
    return [archive._replace(text=text) for archive, text in zip(archives, texts, strict=True)]


def _choose(info: str, name: str, bin_seconds: float | None) -> Archive:
    """The archive to read, from what `rrdtool info` prints."""
    # The lines are like `rra[0].cf = "AVERAGE"`. An archive's `cf` is the function that combines `pdp_per_row` of the
    # file's basic steps into one row.
    facts = dict(re.findall(r'(?m)^(\S+) = "?([^"\n]*)', info))
    reach: dict[int, int] = {}  # For each step, how many seconds back its archive goes.
    for archive, function in re.findall(r'(?m)^(\S+)\.cf = "(\w+)"', info):
        points = int(facts[f"{archive}.pdp_per_row"])
        # The peak of one value is also its average, and `fetch` knows it.
        if function == "AVERAGE" or (function in ("MAX", "MIN", "LAST") and points == 1):
            step = points * int(facts["step"])
            reach[step] = max(reach.get(step, 0), step * int(facts[f"{archive}.rows"]))
    if not reach:
        raise InputError(f"{name} has no archive of averages, and peaks or last values are not a bin's traffic.")
    length = bin_seconds or min(reach)
    fitting_steps = [seconds for seconds in sorted(reach) if length % seconds == 0]
    # Take the fitting step that reaches furthest back, or else the shortest of all.
    step = max(fitting_steps, key=reach.__getitem__, default=min(reach))
    coarser = [float(other) for other in reach if reach[other] > reach[step] and other > length]
    has_counters = set(re.findall(r'(?m)^ds\[.*\]\.type = "(\w+)"', info)) != {"GAUGE"}
    end = int(facts["last_update"]) // step * step
    # `fetch` gives the bins that hold its start and its end, and all between.
    return Archive(name, step, has_counters, coarser, f"-r {step} -s {end - reach[step]} -e {end - 1}")


def _run(commands: list[str], names: list[str], folder: str) -> list[bytes]:
    """What one rrdtool process prints for each command. There is a command for each of the named files."""
    program = shutil.which("rrdtool")
    if program is None:
        raise InputError(
            f"{names[0]} needs the program rrdtool, which is not on the PATH. Install it (Debian: apt install "
            "rrdtool), or give the output of `rrdtool fetch FILE AVERAGE`."
        )
    environment = {key: value for key, value in os.environ.items() if key != "RRDCACHED_ADDRESS"} | {"LC_ALL": "C"}
    script = "".join(f"{command}\n" for command in commands).encode()
    done = subprocess.run([program, "-"], input=script, cwd=folder, env=environment, capture_output=True, check=False)
    *pieces, _unfinished = _VERDICT.split(done.stdout)
    outputs = pieces[0::2]  # Outputs and verdicts take turns.
    verdicts = [verdict.decode("latin-1") for verdict in pieces[1::2]]
    verdicts.append("it stopped")  # The first command with no verdict is the one at which rrdtool stopped.
    for number, (name, verdict) in enumerate(zip(names, verdicts, strict=False)):
        if not verdict.startswith("OK"):
            reason = verdict.removeprefix("ERROR: ").replace(f"{number}.rrd", name)
            raise InputError(
                f"rrdtool cannot read {name}: {reason}. If it comes from another kind of machine, "
                "run `rrdtool fetch FILE AVERAGE` there and give the output."
            )
    return outputs
