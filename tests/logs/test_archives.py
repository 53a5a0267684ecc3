import gzip
import io
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import BadInput
from workbench.logs import archives, files

LINE = "03-14 09:26:53.589   812   815 E QnnDsp  : Failed to load skel\n"
MEMBERS = {"a/run.txt": b"one\r\n", "a/lib.so": b"\x7fELF\2\1\1" + bytes(99), "old.log.gz": gzip.compress(b"two\n")}
BUGREPORT = (
    "====\n== dumpstate: 2026-03-14 09:30:00\n====\n------ MEMORY INFO (/proc/meminfo) ------\nKilled\n"
    f"------ SYSTEM LOG (logcat -v threadtime -d *:v) ------\n{LINE}"
    "------ 0.2s was the duration of 'SYSTEM LOG' ------\nDUMP OF SERVICE dropbox:\nstd::bad_alloc\n"
)


def as_zip(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def as_tar(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return data.getvalue()


def as_tgz(members):
    return gzip.compress(as_tar(members), mtime=0)


PACKERS = pytest.mark.parametrize("pack", [as_zip, as_tar, as_tgz])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("archives") / "logs"

    def read(data):
        path.write_bytes(data)
        return b"".join(files.read_chunks(path)).decode()

    return read


@PACKERS
def test_each_text_file_is_read_under_its_name(read, pack):
    assert (
        read(pack(MEMBERS)) == "--------- Workbench: file a/run.txt\none\n--------- Workbench: file old.log.gz\ntwo\n"
    )


def test_a_bug_report_gives_only_its_logs_and_keeps_their_numbers(read):
    text = read(BUGREPORT.encode())
    assert text.splitlines(keepends=True)[6] == LINE
    assert text.count("\n") == BUGREPORT.count("\n")
    assert "Killed" not in text
    assert "bad_alloc" not in text
    zipped = as_zip({"FS/data/anr/a.txt": "old\n", "bugreport-a.txt": BUGREPORT, "main_entry.txt": "bugreport-a.txt"})
    assert read(zipped) == f"--------- Workbench: file bugreport-a.txt\n{text}"


@PACKERS
def test_what_is_past_a_limit_or_holds_no_log_is_refused(read, pack, monkeypatch):
    monkeypatch.setattr(archives, "MEMBER_LIMIT", 3)
    monkeypatch.setattr(files, "FREE_EXPANSION", 1_000_000)
    assert read(pack(dict.fromkeys("abc", b"x\n"))).count("x\n") == 3
    for members, complaint in [
        (dict.fromkeys("abcd", b"x\n"), "more than 3 files"),
        ({"lib.so": MEMBERS["a/lib.so"]}, "no text file"),
        ({"a.gz": gzip.compress(b"x" * 9_000_000)}, "unpacks to far more"),
    ]:
        with pytest.raises(BadInput, match=complaint):
            read(pack(members))


@PACKERS
def test_an_archive_that_is_cut_short_is_refused(read, pack):
    whole = pack({"a.txt": "".join(f"{number}\n" for number in range(9000)).encode()})
    with pytest.raises(BadInput, match="damaged or cut short"):
        read(whole[: len(whole) // 2])


@given(
    st.sampled_from([as_zip, as_tar, as_tgz]), st.dictionaries(st.integers(0, 2000), st.integers(0, 255), max_size=4)
)
def test_a_damaged_archive_is_read_or_refused(read, pack, changes):
    data = bytearray(pack(MEMBERS))
    for offset, value in changes.items():
        data[offset % len(data)] = value
    with suppress(BadInput):
        assert read(bytes(data)).endswith("\n")
