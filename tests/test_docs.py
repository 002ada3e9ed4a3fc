"""The manual's commands and examples run, its links lead somewhere, and its reference matches the schema."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^(<!-- not run -->\n)?```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
RUNNABLE = [
    page
    for page in PAGES
    if "<!-- run against Prometheus -->" not in page.read_text()
    and any(not skip and kind in ("sh", "python") for skip, kind, _, _ in BLOCK.findall(page.read_text()))
]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    steps = []
    for skipped, kind, title, text in BLOCK.findall(page.read_text()):
        if title:
            steps.append(f"pathlib.Path({title!r}).write_text({text!r}, encoding='utf-8')")
        elif kind == "python" and not skipped:
            steps.append(text)
        elif kind == "sh" and not skipped:
            steps.append(f"subprocess.run(['bash', '-euc', {text!r}], check=True)")
    script = "\n".join(["import pathlib, subprocess", *steps])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_scenario_reference_is_current():
    made = subprocess.run(
        [sys.executable, ROOT / "docs/scenario_reference.py"], capture_output=True, text=True, check=True
    )
    assert made.stdout == (ROOT / "docs/scenario-reference.md").read_text(), "Run `make reference`."
