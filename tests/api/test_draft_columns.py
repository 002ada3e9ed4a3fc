import pandas as pd

from netanom.api.inspect import draft_columns


def test_a_tilde_in_the_name_of_the_map_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    loads = pd.DataFrame({"chinng>iplsng": [400, 500, 600]}, pd.date_range("2024-03-04", periods=3, freq="5min"))
    draft_columns(loads, topology="abilene", overrides={"traffic.unit": "Mbit/s"}, out="~/map.csv")
    assert list(tmp_path.rglob("map.csv")) == [tmp_path / "home" / "map.csv"]
