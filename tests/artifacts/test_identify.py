import pytest

from tests.artifacts.helpers import LFS_POINTER, identified, windows_dll
from workbench.artifacts.kinds import Flaw, Unknown

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_git_lfs_pointer_gives_the_size_that_it_stands_for(encoding):
    found = identified(LFS_POINTER.decode().replace("\n", "\r\n").encode(encoding), "model.gguf")
    assert (found.flaw, found.what) == (Flaw.LFS_POINTER, "a Git LFS pointer, not the 513 MB file itself")


@pytest.mark.parametrize(
    "page",
    [
        "<!doctype html>\n<html>",
        "\n\n  <HTML><BODY>Sign in",
        "<!-- saved from url=(0014)about:internet -->\n<html>",
        '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    ],
)
def test_a_saved_web_page(page):
    assert identified(page.encode(), "model.gguf").flaw is Flaw.WEB_PAGE


def test_an_empty_file():
    assert identified(b"").flaw is Flaw.EMPTY


def test_a_windows_build_under_a_linux_name():
    found = identified(windows_dll(), "libQnnHtp.so")
    assert (found.kind, found.machine, found.build_id) == ("windows-binary", "aarch64", "v2.27.0.240926142112_100894")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_cmake_options(encoding):
    lines = ["My build", "//Use it", "POWERSERVE_USE_DUMMY:BOOL=on", "POWERSERVE_WITH_QNN:BOOL=OFF "]
    lines += ["#OLD:BOOL=ON", "ANDROID_ABI:UNINITIALIZED=arm64-v8a"]
    cache = identified("\r\n".join(lines).encode(encoding))
    assert [cache.enabled(name) for name in ("POWERSERVE_USE_DUMMY", "POWERSERVE_WITH_QNN", "OLD")] == [
        True,
        False,
        None,
    ]
    assert cache.options["ANDROID_ABI"] == "arm64-v8a"


@pytest.mark.parametrize(
    ("data", "looks_like"),
    [
        (b'\x10\0\0\0\0\0\0\0{"a":1}', "safetensors"),
        (b"\x1f\x8b\x08", "unpack"),
        (b"MZ is a name", None),
        (b"hi", None),
    ],
)
def test_other_files_are_unknown(data, looks_like):
    found = identified(data)
    assert isinstance(found, Unknown)
    assert looks_like in found.looks_like if looks_like else found.looks_like is None
