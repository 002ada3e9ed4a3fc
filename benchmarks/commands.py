"""What a newcomer waits for: the help text and the bundled scenarios, figures and report included."""

import tempfile
from pathlib import Path

from harness import measure, seconds
from harness import netanom as command

import netanom

if __name__ == "__main__":
    measure("`netanom --help`", f"{seconds(lambda: command('--help'), 5):.2f} s")
    sample = Path(__file__).parents[1] / "traces" / "abilene-sample.csv.gz"
    for name, given in ("a topology", "abilene"), ("two weeks of link loads", sample):
        measure(f"`netanom inspect`, {name}", f"{seconds(lambda given=given: command('inspect', given), 5):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("classroom", "week-long", "boiling-frog", "defences"):
            memory = []
            took = seconds(
                lambda name=name, seen=memory: seen.append(command("run", name, "--out", Path(folder, name))), 2
            )
            measure(f"`netanom run {name}`", f"{took:.1f} s, {max(memory):.0f} MiB")
            measure(f'`netanom.run("{name}")`, tables only', f"{seconds(lambda name=name: netanom.run(name), 2):.2f} s")
        memory = []
        took = seconds(lambda: memory.append(command("assess", "--out", Path(folder, "assess"))), 2)
        measure("`netanom assess`", f"{took:.1f} s, {max(memory):.0f} MiB")
        measure("`netanom.assess()`, tables only", f"{seconds(netanom.assess, 1):.1f} s")
        measure(
            "`netanom report` of week-long", f"{seconds(lambda: command('report', Path(folder, 'week-long')), 2):.1f} s"
        )
