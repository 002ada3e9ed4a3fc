import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pytest

from netanom.core.errors import InputError
from netanom.files import text
from netanom.files.archives import find_files, members
from netanom.files.matrices import read_arrays
from netanom.files.xml import parse_xml


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w:" + path.suffix[1:].replace("tar", "")) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


ARCHIVES = ["a.zip", "a.tar", "a.tar.gz", "a.tar.bz2"]


@pytest.mark.parametrize("name", ARCHIVES)
def test_members_are_expanded_and_clutter_is_left_out(name, tmp_path):
    files = {"./d/1.txt": b"1", "d/2.gz": gzip.compress(b"2"), "d/README.md": b"x", "__MACOSX/d/._1.txt": b"x"}
    assert [data for _, data in members(pack(tmp_path / name, files))] == [b"1", b"2"]


@pytest.mark.parametrize("name", ARCHIVES[:2])
@pytest.mark.parametrize("member", ["../up.txt", "/top.txt", "d/../../up.txt", "C:\\top.txt"])
def test_paths_that_leave_the_archive_are_refused(name, member, tmp_path):
    with pytest.raises(InputError, match="leaves its folder"):
        list(members(pack(tmp_path / name, {member: b"1"})))


def test_links_in_an_archive_are_refused(tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w") as archive:
        entry = tarfile.TarInfo("week.txt")
        entry.type, entry.linkname = tarfile.SYMTYPE, "other.txt"
        archive.addfile(entry)
    with pytest.raises(InputError, match="a link or device"):
        list(members(path))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.tar.bz2", "a.gz"])
def test_expansion_is_limited(name, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "FREE_BYTES", 2**20)
    path, zeros = tmp_path / name, bytes(2**22)
    path.write_bytes(gzip.compress(zeros)) if name == "a.gz" else pack(path, {"zeros": zeros})
    with pytest.raises(InputError, match="expands to more than 1 MiB"):
        list(members(path))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_download_that_was_cut_short_says_so(compress, tmp_path):
    (path := tmp_path / "week").write_bytes(compress(np.arange(9999.0).tobytes())[:-20])
    with pytest.raises(InputError, match="damaged"):
        list(members(path))


def test_globs_and_folders_are_in_natural_order(tmp_path):
    (folder := tmp_path / "data [2004]").mkdir()
    for name in ["week10.txt", "week2.txt", "LICENSE", ".hidden"]:
        (folder / name).touch()
    assert [path.name for path in find_files([folder, folder / "week*"])] == ["week2.txt", "week10.txt"] * 2
    with pytest.raises(InputError, match="No file matches"):
        find_files([folder / "*.csv"])


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "other.txt"'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_xml_entities_are_refused(entity, encoding):
    with pytest.raises(InputError, match="XML entities"):
        parse_xml(f"<!DOCTYPE a [<!ENTITY e {entity}>]><a>&e;</a>".encode(encoding), "a.xml")


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_pickles_are_refused(save):
    save(file := io.BytesIO(), np.array([{}], object))
    with pytest.raises(InputError, match="pickled"):
        read_arrays(file.getvalue(), "a")


def test_an_array_cannot_claim_more_than_its_file_holds():
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with pytest.raises(InputError, match="cut short"):
        read_arrays(file.getvalue() + bytes(64), "a.npy")
