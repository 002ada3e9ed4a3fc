import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """Copies a run folder of the first format."""
    return lambda kind, name=None: shutil.copytree(
        Path(__file__).parents[1] / "stored/format-1" / kind, tmp_path / (name or kind)
    )
