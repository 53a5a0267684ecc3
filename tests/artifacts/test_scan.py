import os
import zipfile

import psutil
import pytest

from tests.artifacts.helpers import BUILD, LFS_POINTER, windows_dll, write, write_zip
from workbench import storage
from workbench.artifacts import scan as scanning
from workbench.artifacts.kinds import Flaw
from workbench.artifacts.scan import scan, scan_all, usual_places
from workbench.errors import BadInput, Cancelled
from workbench.job import Job
from workbench.simulator.builders import elf

SKEL = elf("v68", soname="libQnnHtpV68Skel.so", exports=["qnn_skel_handle_invoke"], strings=[BUILD])


def names(*paths):
    return [found.source.name for found in scan_all(paths, Job())]


@pytest.fixture
def files_read(monkeypatch):
    read, of_interest = [], scanning._of_interest
    monkeypatch.setattr(scanning, "_of_interest", lambda source: read.append(source.name) or of_interest(source))
    return read


def test_libraries_are_found_by_content_and_impostors_by_name(tmp_path):
    contents = {"a/b/skel.backup": SKEL, "c/libQnnHtp.so": LFS_POINTER, "d/QnnHtp.dll": windows_dll()}
    contents |= {"README": b"words", "empty": b"", ".git/objects/x": SKEL, "c/._libQnnHtp.so": b""}
    for name, data in contents.items():
        write(tmp_path / name, data)
    assert [found.kind for found in scan_all([tmp_path], Job())] == ["elf", "lfs-pointer", "windows-binary"]
    assert [found.name for found in scan([tmp_path], Job())] == ["libQnnHtpV68Skel.so"]


def test_places_keep_their_order_and_a_file_comes_once(tmp_path):
    first, second = write(tmp_path / "z/z.so", SKEL), write(tmp_path / "a/a.so", SKEL)
    assert names(first, second.parent, tmp_path) == ["z.so", "a.so"]


def test_links_are_followed_and_loops_and_pipes_are_passed(tmp_path):
    lib = write(tmp_path / "sdk/lib/libc++.so.1.0", SKEL).parent
    (lib / "libc++.so.1").symlink_to("libc++.so.1.0")
    (lib / "up").symlink_to("..")
    (lib / "self.so").symlink_to("self.so")
    (lib / "dangling.so").symlink_to("nowhere")
    (lib.parent / "alias").symlink_to("lib")
    (lib.parent / "more").symlink_to(write(tmp_path / "elsewhere/x.so", SKEL).parent)
    os.mkfifo(lib / "pipe.so")
    paths = [found.source.path.removeprefix(f"{lib.parent}/") for found in scan_all([lib.parent], Job())]
    assert paths == ["lib/libc++.so.1", "lib/libc++.so.1.0", "more/x.so"]
    with pytest.raises(BadInput, match="not a regular file"):
        names(lib / "pipe.so")
    with pytest.raises(BadInput, match="leads nowhere"):
        names(lib / "dangling.so")


def test_a_name_that_is_not_utf8_is_no_obstacle(tmp_path):
    write(tmp_path / os.fsdecode(b"caf\xe9/lib\xe9.so"), SKEL)
    assert len(names(tmp_path)) == len(names(tmp_path)) == 1


def test_a_second_scan_reads_only_what_changed(tmp_path, files_read):
    write(tmp_path / "kept.so", SKEL), write(tmp_path / "LICENSE", b"words"), write(tmp_path / "bad.so", b"")
    changed = write(tmp_path / "changed.so", SKEL)
    first = scan_all([tmp_path], Job())
    files_read.clear()
    assert scan_all([tmp_path], Job()) == first
    assert files_read == []

    before = changed.stat()
    while changed.stat().st_ctime_ns == before.st_ctime_ns:  # As `cp -p` does: the same size and mtime.
        changed.write_bytes(SKEL.replace(b"v2.47", b"v2.48"))
        os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [found.sdk for found in scan([tmp_path], Job())] == [(2, 48, 0), (2, 47, 0)]
    assert files_read == ["changed.so"]


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch):
    write(tmp_path / "a.so", SKEL)
    first = scan([tmp_path], Job())
    (cache,) = (storage.cache_folder() / "scans").iterdir()
    cache.write_bytes(cache.read_bytes()[:-9])
    assert scan([tmp_path], Job()) == first
    monkeypatch.setenv("WORKBENCH_HOME", str(cache))
    assert scan([tmp_path], Job()) == first


def test_a_cancelled_scan_keeps_its_work(tmp_path, files_read):
    for number in range(100):
        write(tmp_path / f"{number}.so", SKEL)
    job = Job(lambda progress: files_read and job.cancel())
    with pytest.raises(Cancelled):
        scan([tmp_path], job)
    assert 0 < len(files_read) < 100
    assert len(scan([tmp_path], Job())) == len(files_read) == 100


@pytest.mark.parametrize("name", ["sdk.zip", "qnn.whl", "qnn.aar"])
def test_an_archive_is_read_in_place_whether_named_or_met(tmp_path, name):
    archive = write_zip(tmp_path / name, {"jni/arm64-v8a/a.so": SKEL, "docs/": b"", "docs/a.html": b"<html>"})
    for place in (archive, tmp_path):
        (found,) = scan([place], Job())
        assert (found.source.path, found.hexagon_arch) == (f"{archive}!/jni/arm64-v8a/a.so", "v68")
        assert found.symbols().exports == {"qnn_skel_handle_invoke"}
        with found.source.open() as file:
            assert file.read() == SKEL


def test_many_archives_are_not_all_kept_open(tmp_path):
    for number in range(40):
        write_zip(tmp_path / f"{number}.whl", {"a.so": SKEL})
    found = scan([tmp_path], Job())
    assert len(psutil.Process().open_files()) < 20
    assert [each.source.head(4) for each in found] == [b"\x7fELF"] * 40


def test_a_members_name_leads_nowhere(tmp_path):
    members = {"../up.so": SKEL, f"{tmp_path}/absolute.so": SKEL, "..\\..\\windows.so": SKEL, "a/..": SKEL}
    archive = write_zip(tmp_path / "in/evil.zip", members)
    assert sorted(names(archive)) == ["absolute.so", "up.so", "windows.so"]
    assert [*tmp_path.rglob("*.so"), *storage.cache_folder().rglob("*.so")] == []


def test_an_archive_that_would_expand_without_limit_is_refused_unread(tmp_path, files_read):
    archive = write_zip(tmp_path / "bomb.zip", {f"{number}.so": SKEL + bytes(10 << 20) for number in range(7)})
    (found,) = scan_all([archive], Job())
    assert found.flaw is Flaw.UNREADABLE and "over 100 times its size" in found.what
    assert files_read == ["bomb.zip"]


def test_a_member_packed_with_bzip2_is_left_unread(tmp_path):
    (found,) = scan_all([write_zip(tmp_path / "a.zip", {"a.so": SKEL}, zipfile.ZIP_BZIP2)], Job())
    assert found.flaw is Flaw.UNREADABLE and "unpack it first" in found.what


def test_an_archive_that_is_cut_off_is_named_as_such(tmp_path):
    archive = write_zip(tmp_path / "sdk.zip", {"a.so": SKEL})
    archive.write_bytes(archive.read_bytes()[:-30])
    assert [found.what for found in scan_all([archive], Job())] == ["an archive that is cut off or damaged"]


def test_the_usual_places_begin_with_those_that_variables_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("sdk", "qairt"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("QNN_SDK_ROOT", f'"{tmp_path}/sdk"')
    monkeypatch.setenv("QAIRT_HOME", "~/sdk")
    monkeypatch.setenv("HEXAGON_SDK_ROOT", str(tmp_path / "removed"))
    monkeypatch.setenv("HEXAGON_TOOLS_ROOT", "")
    assert [path.name for path in usual_places() if path.is_relative_to(tmp_path)] == ["sdk", "qairt"]
