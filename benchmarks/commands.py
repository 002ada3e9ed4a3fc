"""What a newcomer waits for: the commands and the bundled scenarios, figures and report included."""

import os
import tempfile
from pathlib import Path

from harness import measure, seconds
from harness import netanom as command

import netanom

SAMPLE = Path(__file__).parents[1] / "traces" / "abilene-sample.csv.gz"


def time_command(*arguments: object, repeats: int = 2) -> tuple[float, float]:
    """The best time of a command in seconds, and its peak memory in MiB."""
    memory = []
    took = seconds(lambda: memory.append(command(*arguments)), repeats)
    return took, max(memory)


def time_first_run(*arguments: object) -> float:
    """The seconds that a command takes when numba has nothing cached."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        try:
            return seconds(lambda: command(*arguments), 1)
        finally:
            del os.environ["NUMBA_CACHE_DIR"]


def main(folder: Path) -> None:
    for arguments in ["--help"], ["inspect", "abilene"], ["inspect", SAMPLE]:
        took, _ = time_command(*arguments, repeats=5)
        measure(f"`netanom {' '.join(Path(word).name for word in arguments)}`", f"{took:.2f} s")

    for name in "classroom", "week-long", "boiling-frog", "defences":
        took, memory = time_command("run", name, "--out", folder / name)
        measure(f"`netanom run {name}`", f"{took:.1f} s, {memory:.0f} MiB")
        took = seconds(lambda name=name: netanom.run(name), 2)
        measure(f'`netanom.run("{name}")`, tables only', f"{took:.2f} s")
    took, memory = time_command("assess", "--out", folder / "assess")
    measure("`netanom assess`", f"{took:.1f} s, {memory:.0f} MiB")
    measure("`netanom.assess()`, tables only", f"{seconds(netanom.assess, 1):.1f} s")

    detect = ["detect", SAMPLE, "--topology", "abilene"]
    took, memory = time_command(*detect)
    measure("`netanom detect`, two weeks", f"{took:.1f} s, {memory:.0f} MiB")
    first_runs = {
        "run classroom": ["run", "classroom", "--out", folder / "classroom"],
        "assess": ["assess", "--out", folder / "assess"],
        "detect": detect,
    }
    for name, arguments in first_runs.items():
        measure(f"`netanom {name}`, first run", f"{time_first_run(*arguments):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
