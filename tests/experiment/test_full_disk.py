"""A limit on the size of files stands in for a full disk: writes fail in the same places."""

import resource
from contextlib import contextmanager

import pytest

import netanom


@contextmanager
def no_room():
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.fixture(scope="module", autouse=True)
def compiled():
    netanom.run({"attack": {"flows": 2, "weeks": 3}}, jobs=1)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("generate --bin 6h --out a.csv", "a.csv cannot be written"),
        ("run classroom --jobs 1 --no-report --out results", "results/"),
        ("run classroom --jobs 1 --set attack.weeks=4 --out results", "set TMPDIR"),
        ("run classroom --jobs 2 --set repeats=2 --out results", "set TMPDIR"),
    ],
)
def test_a_full_disk_gives_one_message_that_names_the_place(cli, monkeypatch, arguments, named):
    # Python would cache a module cut off at the limit, and fail to import it ever after.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with no_room():
        done = cli(*arguments.split())
    assert done.returncode == 2 and done.stderr.count("error:") == 1 and named in done.stderr.splitlines()[-1]
