"""Workbench against the real arm64 parts: glibc's loader, Debian's FastRPC and QNN."""

from tests.rig import arm
from workbench.device.requests import Run


def shell(device, script):
    run = Run(("sh", "-c", script), timeout=120)
    return device.ask(run)[run]


def test_real_qnn_runs_as_far_as_its_stub(rig):
    (device,) = rig(arm.board()).devices
    done = shell(device, "LD_LIBRARY_PATH=/qnn/2.51-arm64 /arm/ask-arm64 qnn libQnnHtp.so")
    assert "libcdsprpc.so: cannot open shared object file" in done.stderr
