"""`netanom list`."""

import textwrap
from collections.abc import Iterable

from netanom.cli.printing import LINE_WIDTH, show


def command() -> None:
    """Show the bundled scenarios, topologies, detectors, schemes, datasets and defences."""
    from netanom.attacks import SCHEMES
    from netanom.core.bundled import bundled
    from netanom.detectors import DETECTORS
    from netanom.experiment.scenario.reading import bundled_scenarios
    from netanom.labels import DATASETS, DEFENCES

    show("Scenarios")
    scenarios = bundled_scenarios()
    name_width = max(map(len, scenarios))
    for name, file in scenarios.items():
        # Each scenario begins with a comment that says what it is for.
        first_line = file.read_text(encoding="utf-8").splitlines()[0]
        show(f"  {name:{name_width}}  {first_line.lstrip('# ')}")

    _show_names("Topologies", sorted(file.stem for file in bundled("topologies").glob("*.gml")))
    _show_names("Detectors", DETECTORS)
    _show_names("Schemes", SCHEMES)
    _show_names("Label datasets", DATASETS)
    _show_names("Label defences", DEFENCES)
    show("", "`netanom data list` shows what can be downloaded.")


def _show_names(title: str, names: Iterable[str]) -> None:
    lines = textwrap.wrap(", ".join(names), LINE_WIDTH, break_on_hyphens=False)
    show("", title, *(f"  {line}" for line in lines))
