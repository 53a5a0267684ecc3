"""`doctor` against the real arm64 parts: glibc's loader, Debian's FastRPC and QNN. A disagreement is doctor's fault.

WORKBENCH_LAYOUTS=1000 tries that many generated layouts in place of the usual few.
"""

import os
import re
import shlex
from pathlib import PurePosixPath

import pytest

from tests.inventory.native import library, need
from tests.rig import arm
from tests.rig.arm import layouts
from workbench.device.requests import Run
from workbench.diagnosis.engine import diagnose
from workbench.doctor.check import audit, check_program
from workbench.findings import Severity
from workbench.job import Job
from workbench.staging.transfer import apply

TMP = "/data/local/tmp"
SEEDS = range(int(os.environ.get("WORKBENCH_LAYOUTS", "16")))
LIBCDSPRPC = "/usr/lib/aarch64-linux-gnu/libcdsprpc.so.1"
REACHED_THE_DSP = "qnn_open failed"


def start(device, folder, env, command):
    settings = shlex.join(f"{name}={value}" for name, value in env.items())
    run = Run(("sh", "-c", f"cd {folder} && {'export ' + settings + ' &&' if env else ''} {command}"), timeout=120)
    return device.ask(run, deadline=130)[run]


def errors(plan):
    return [finding for finding in plan.findings if finding.severity is Severity.ERROR]


def test_doctor_passes_just_what_glibc_loads(rig, tmp_path):
    need("clang-19", "ld.lld-19", packages="clang-19 and lld-19")
    board = rig(arm.board())
    (device,) = board.devices
    built = layouts.build_chain(tmp_path, arm.LIBRARIES / "libc.so.6")
    outcomes = set()
    for seed in SEEDS:
        path, words = layouts.linker_layout(seed, board.tmp() / str(seed), built)
        env = {"LD_LIBRARY_PATH": path}
        real = start(device, f"{TMP}/{seed}", env, "bin/program")
        found = errors(audit(device, f"{TMP}/{seed}", Job(), env=env))
        assert bool(found) == bool(real.exit_code), (seed, path, words, real.stderr, found)
        outcomes.add(bool(found))
    assert outcomes == {True, False}


def test_doctor_finds_the_skel_that_fastrpc_opens(rig):
    board = rig(arm.board())
    (device,) = board.devices
    outcomes = set()
    for seed in SEEDS:
        folder = f"{TMP}/{seed}"
        name, env = layouts.skel_layout(seed, board.tmp() / str(seed), board.root() / arm.DSP_FOLDER[1:])
        (board.tmp() / str(seed) / "libcdsprpc.so").symlink_to(LIBCDSPRPC)
        real = start(device, folder, env | {"LD_LIBRARY_PATH": ".", "QEMU_STRACE": "1"}, f"/arm/ask-arm64 find {name}")
        opened = re.search(rf'openat\(AT_FDCWD,"(.*{name})",O_RDONLY\) = \d', real.stderr)
        (skel,) = audit(device, folder, Job(), env=env).tree
        assert skel.path == (opened and str(PurePosixPath(folder, opened[1]))), (seed, env)
        outcomes.add(bool(opened))
    assert outcomes == {True, False}


STUB, SKEL = "libQnnHtpV73Stub.so", "libQnnHtpV73Skel.so"
QNN_FAULTS = {
    "none": ({}, None, REACHED_THE_DSP),
    "no stub": ({STUB: None}, "stub-load-failed", "Failed in loading stub"),
    "no unversioned name": ({"libcdsprpc.so": None}, "stub-load-failed", "libcdsprpc.so: cannot open"),
    "stub of another build": ({STUB: f"/qnn/2.40-arm64/{STUB}"}, "stub-skel-mismatch", "Stub lib id mismatch"),
    "skel as stub": ({STUB: f"/qnn/2.51-arm64/{SKEL}"}, "wrong-abi", "Failed in loading stub"),
    "old FastRPC": ({"libcdsprpc.so": f"{TMP}/old.so"}, "stub-load-failed", "undefined symbol"),
}


def test_doctor_stops_just_the_qnn_sets_that_do_not_reach_the_dsp(rig):
    need("clang-19", packages="clang-19")
    board = rig(arm.board())
    (device,) = board.devices
    compiler = ("clang-19", "--target=aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld-19")
    library(
        board.tmp() / "old.so", "void remote_handle64_open(void) {}", "-Wl,-soname,libcdsprpc.so", compiler=compiler
    )
    whole = {name: f"/qnn/2.51-arm64/{name}" for name in ("libQnnHtp.so", STUB)} | {"libcdsprpc.so": LIBCDSPRPC}
    folder = board.tmp() / "qnn"
    folder.mkdir()
    (folder / SKEL).write_bytes(arm.stand_in_skel())
    for fault, (changes, cause, words) in QNN_FAULTS.items():
        for name, target in (whole | changes).items():
            (folder / name).unlink(missing_ok=True)
            if target:
                (folder / name).symlink_to(target)
        env = {"LD_LIBRARY_PATH": f"{TMP}/qnn"}
        said = start(device, f"{TMP}/qnn", env, "/arm/ask-arm64 qnn libQnnHtp.so").stderr
        assert words in said and (REACHED_THE_DSP in said) == (cause is None), (fault, said)
        found = errors(audit(device, f"{TMP}/qnn", Job(), env=env))
        assert [finding.cause for finding in found] == ([cause] if cause else []), fault
        assert not cause or diagnose(said.encode())[0].cause == cause, (fault, said)


@pytest.mark.parametrize(("soc_id", "is_refused"), [(534, False), (519, True)])
def test_a_staged_qnn_reaches_the_dsp_unless_doctor_warned_of_the_chip(soc_id, is_refused, rig, tmp_path):
    """The board has only libcdsprpc.so.1, and its libc++ is where conf.d says."""
    (device,) = rig(arm.board(soc_id)).devices
    sdk = tmp_path / "sdk"
    sdk.mkdir()
    for name in ("libQnnHtp.so", STUB):
        (sdk / name).symlink_to(arm.qnn() / name)
    (sdk / SKEL).write_bytes(arm.stand_in_skel())
    (program := tmp_path / "qnn-ask").write_bytes(arm.ask().read_bytes())
    plan = check_program(device, program, [sdk], Job())
    assert [each.cause for each in plan.findings if each.severity is not Severity.NOTE] == [
        "soc-unsupported"
    ] * is_refused
    apply(device, plan, Job())
    said = start(device, plan.folder, plan.env, "bin/qnn-ask qnn libQnnHtp.so").stderr
    assert ("Unsupported SoC model" if is_refused else REACHED_THE_DSP) in said
