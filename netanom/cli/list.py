"""`netanom list`."""

import textwrap


def command() -> None:
    """Show the bundled scenarios, topologies, detectors, schemes, datasets and defences."""
    from netanom.attacks import SCHEMES
    from netanom.core.bundled import bundled
    from netanom.detectors import DETECTORS
    from netanom.experiment.scenario.reading import bundled_scenarios
    from netanom.labels import DATASETS, DEFENCES

    print("Scenarios")
    scenarios = bundled_scenarios()
    for name, file in scenarios.items():
        purpose = file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        print(f"  {name:{max(map(len, scenarios))}}  {purpose}")
    topologies = sorted(file.stem for file in bundled("topologies").glob("*.gml"))
    lists = {
        "Topologies": topologies,
        "Detectors": DETECTORS,
        "Schemes": SCHEMES,
        "Label datasets": DATASETS,
        "Label defences": DEFENCES,
    }
    for title, names in lists.items():
        print(f"\n{title}\n" + textwrap.indent(textwrap.fill(", ".join(names), 100, break_on_hyphens=False), "  "))
    print("\n`netanom data list` shows what can be downloaded.")
