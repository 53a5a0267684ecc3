"""`inspect` against GNU readelf, on Qualcomm's and llama.cpp's real libraries."""

import json
import re
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from tests.rig.real_libraries import FOLDER
from workbench.artifacts.identify import identify
from workbench.artifacts.source import HostFile

MACHINES = {"QUALCOMM DSP6 Processor": "hexagon", "AArch64": "aarch64"}
QNN_BUILDS = {"onnxruntime-qnn.whl": "v2.51.0.260929181845", "qai-appbuilder.whl": "v2.40.0.251030114326_189385"}
ARCHS = {
    "onnxruntime-qnn.whl": ["v68", "v69", "v73", "v75", "v79", "v81"],
    "qai-appbuilder.whl": ["v68", "v73", "v75", "v79"],
    "llama.rn.tgz": ["v73", "v75", "v79", "v81"],
}


def package(name):
    if not (FOLDER / name).exists() or not shutil.which("readelf"):
        pytest.skip(f"needs binutils and {name}: run python -m tests.rig.real_libraries")
    return FOLDER / name


@pytest.fixture(params=ARCHS)
def libraries(request, tmp_path):
    path, folder = package(request.param), tmp_path / request.param
    folder.mkdir()
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".so")])
    else:
        with tarfile.open(path) as tar:
            tar.extractall(folder, [each for each in tar if each.name.endswith(".so")], filter="data")
    yield folder
    shutil.rmtree(folder)


def readelf(path):
    words = ["readelf", "--wide", "--file-header", "--dynamic", "--dyn-syms", path]
    return subprocess.run(words, capture_output=True, text=True, env={"LC_ALL": "C", "PATH": "/usr/bin:/bin"}).stdout


def test_inspect_agrees_with_readelf(cli, libraries):
    records = json.loads(cli("inspect", "--json", libraries).stdout)
    assert {record["path"] for record in records} == set(map(str, libraries.rglob("*.so")))
    for record in records:
        told = readelf(record["path"])
        machine = MACHINES[re.search(r"Machine: +(.*)", told)[1]]
        arch = "v" + re.search(r"Flags: +0x(\w+)", told)[1] if machine == "hexagon" else None
        assert (record["machine"], record["hexagon_arch"]) == (machine, arch)
        assert f"ELF{record['bits']}" == re.search(r"Class: +(\w+)", told)[1]
        assert record["needs"] == list(dict.fromkeys(re.findall(r"\(NEEDED\).*\[(.*)\]", told)))
        assert record["soname"] == next(iter(re.findall(r"\(SONAME\).*\[(.*)\]", told)), None)
        assert record["rpaths"] == [
            folder for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", told) for folder in path.split(":") if folder
        ]

        rows = re.findall(r" (GLOBAL|WEAK|UNIQUE|<OS specific>: 10) +\w+ +(?:\[\w+\] +)?(\w+) ([^@\s]+)", told)
        symbols = identify(HostFile(record["path"])).symbols()
        assert symbols.exports == {name for _, section, name in rows if section != "UND"}
        assert symbols.imports == {name for bind, section, name in rows if (bind, section) == ("GLOBAL", "UND")}
        assert symbols.weak_imports == {name for bind, section, name in rows if (bind, section) == ("WEAK", "UND")}

    skels = [record for record in records if record["role"] in ("qnn-skel", "ggml-skel")]
    assert [skel["hexagon_arch"] for skel in skels] == ARCHS[libraries.name]
    systems = {record["os"] for record in records if record["machine"] == "aarch64"}
    assert systems == {"linux" if libraries.name in QNN_BUILDS else "android"}


@pytest.mark.parametrize("name", QNN_BUILDS)
def test_a_wheel_holds_a_set_of_one_build(cli, name):
    by_role = {}
    for record in json.loads(cli("inspect", "--json", package(name)).stdout):
        by_role.setdefault(record["role"], []).append(record)
    for role in ("qnn-backend", "qnn-stub", "qnn-skel", "qnn-prepare"):
        assert {record["build_id"] for record in by_role[role]} == {QNN_BUILDS[name]}
    assert [stub["stub_arch"] for stub in by_role["qnn-stub"]] == ARCHS[name]
    assert [system["build_id"] for system in by_role["qnn-system"]] == [None]
