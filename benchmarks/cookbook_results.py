"""Prints the results that docs/cookbook.md quotes, and redraws its pictures. Name scenarios to run only those."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import netanom

FOLDER = Path(__file__).parents[1] / "docs" / "figures" / "cookbook"
WIDTH_PIXELS = 1000
COLUMNS = ["week", "fnr", "baseline_fnr", "alarm_rate", "baseline_alarm_rate", "angle_deg"]

# For each scenario, the picture of its report that the cookbook shows.
PICTURES = {
    "why-it-works": "angle",
    "wrong-model": "fnr-against-surrogate",
    "false-alarms": "fnr-against-volume",
    "trimming": "fnr-against-trim",
    "never-retrain": "fnr-over-weeks",
    "volume-of": "fnr-over-weeks",
    "link-failure": "fnr-over-weeks",
    "weak-flows": "weak-flows",
}


def shrink(source, destination):
    """Copy a picture with fewer pixels and colours, which keeps the repository small."""
    picture = Image.open(source).convert("RGB")
    picture.thumbnail((WIDTH_PIXELS, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(64, Image.Quantize.FASTOCTREE).save(destination, optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PICTURES:
        with tempfile.TemporaryDirectory() as out:
            result = netanom.run(name, out=out)
            shrink(Path(out) / "figures" / f"{PICTURES[name]}.png", FOLDER / f"{name}.png")
        table = result.summary.filter([*result.swept, *COLUMNS])
        print(f"\n{name}\n{table.to_string(index=False, float_format='{:.3f}'.format)}", flush=True)
        if name == "why-it-works":
            print(result.example_weeks.filter(["week", "volume", "angle_deg", "fnr"]))
        if name == "weak-flows":
            print(result.evasion.groupby("detector")["volume"].median())
            print(result.evasion.groupby(["detector", "outcome"]).size())
