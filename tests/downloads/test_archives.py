import io
import stat
import tarfile
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench.downloads import archives
from workbench.errors import BadInput
from workbench.job import Job


def pack(path, members):
    """A member's value is its bytes, or the text of a link."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, value in members.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (stat.S_IFLNK if isinstance(value, str) else stat.S_IFREG | 0o755) << 16
                archive.writestr(entry, value, zipfile.ZIP_DEFLATED)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, value in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(value, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, value
            else:
                entry.size, entry.mode = len(value), 0o755
            archive.addfile(entry, None if isinstance(value, str) else io.BytesIO(value))
    return path


@pytest.fixture(params=["a.tar.gz", "a.zip"])
def path(request, tmp_path):
    return tmp_path / request.param


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_links_become_files_and_a_changed_archive_is_unpacked_again(path):
    first = archives.unpacked(pack(path, {"p/a.so": "a.so.0", "p/a.so.0": "../a.so.1", "a.so.1": b"one"}), Job())
    assert contents(first) == dict.fromkeys(["p/a.so", "p/a.so.0", "a.so.1"], b"one")
    assert archives.unpacked(path, Job()) == first
    assert contents(archives.unpacked(pack(path, {"b": b"two"}), Job())) == {"b": b"two"}
    assert not first.exists()


@pytest.mark.parametrize("members", [{"../x": b""}, {"/x": b""}, {"..\\x": b""}, {"C:/x": b""}, {"l": "../.."}])
def test_nothing_is_written_outside(path, members):
    with pytest.raises(BadInput, match="leads outside"):
        archives.unpack(pack(path, {"fine": b"", **members}), path.parent / "out", Job())
    assert list(path.parent.iterdir()) == [path]


def test_nothing_is_unpacked_past_the_limit(path, monkeypatch):
    monkeypatch.setattr(archives, "MOST_BYTES", 1_000_000)
    with pytest.raises(BadInput, match=r"more than 1\.0 MB"):
        archives.unpacked(pack(path, {"a": bytes(600_000), "b": bytes(600_000)}), Job())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_archive_is_refused_or_right(path, tmp_path_factory, data):
    members = {"bin/a": bytes(range(256)) * 4, "lib/b.so": b"b" * 900}
    packed = bytearray(pack(path, members).read_bytes())
    at = data.draw(st.integers(0, 150))
    packed[at:] = b"" if data.draw(st.booleans()) else bytes([packed[at] ^ 0x55]) + packed[at + 1 :]
    path.write_bytes(packed)
    folder = tmp_path_factory.mktemp("out") / "files"
    try:
        archives.unpack(path, folder, Job())
    except BadInput as error:
        assert "Cannot write" not in error.title and not folder.exists()
    else:
        assert contents(folder) == members
