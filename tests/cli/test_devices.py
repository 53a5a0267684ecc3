import json

import pytest

from tests.rig.profiles import PROFILES
from workbench.device.adb.hub import parse_listing
from workbench.simulator.hub import SimulatedHub

HOSTILE = "\x1b[2J[/bold] <b>|$(reboot)"


def test_json(rig, cli):
    attached = rig("sa8295", "linux-board")
    result = cli("devices", "--json")
    listed = {entry["serial"]: entry for entry in json.loads(result.stdout)}
    cockpit, board = (listed[serial] for serial in attached.serials)
    assert (result.exit_code, cockpit["state"], cockpit["simulated"]) == (0, "device", False)
    assert cockpit["facts"]["htp_arch"] == {"value": "v68", "source": "SoC table", "disagreements": []}
    assert cockpit["backends"]["hexagon"]["status"] == "will not work"
    assert board["facts"]["htp_arch"]["value"] is None
    assert all(fact["source"] != "not asked yet" for each in listed.values() for fact in each["facts"].values())


def test_no_line_ends_in_spaces(cli):
    lines = cli("devices", "--simulate", "-v").stdout.splitlines()
    assert len(lines) > 50
    assert lines == [line.rstrip() for line in lines]


def test_only_the_device_named_is_probed(rig, cli):
    attached = rig("sm8750", "xr2")
    assert "XR2" not in cli("devices", "-s", attached.serials[0]).stdout
    assert list(attached.tmp(1).iterdir()) == []


def test_a_devices_text_stays_text_and_markdown_has_no_serial_numbers(rig, cli):
    attached = rig(PROFILES["sa8295"].plus(props={"ro.product.model": HOSTILE}))
    assert "[/bold] <b>|$(reboot)" in cli("devices", "-v").stdout
    markdown = cli("devices", "--markdown").stdout
    assert markdown.startswith(r"### \[/bold\] \<b\>\|\$(reboot)")
    assert "| Hexagon arch | v68 | SoC table |" in markdown
    assert not any(secret in markdown for secret in (attached.serials[0], "RIGSERIAL8295", "1357924680", "\x1b"))


def test_a_pulled_cable_is_listed_and_the_rest_go_on(rig, cli):
    attached = rig("sm8750", "xr2")
    attached.unplug(1, after_bytes=100)
    result = cli("devices", "--json")
    states = {entry["serial"]: entry["state"] for entry in json.loads(result.stdout)}
    assert (result.exit_code, [states[serial] for serial in attached.serials]) == (0, ["device", "disconnected"])


def test_no_device(rig, cli):
    rig()
    result = cli("devices", "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (3, [])
    assert "--simulate" in result.stderr


@pytest.mark.parametrize(
    ("state", "remedy"), [("unauthorized", "accept"), ("offline", "reconnect"), ("no permissions", "udev")]
)
def test_an_unusable_device_is_listed_with_its_remedy(cli, monkeypatch, state, remedy):
    monkeypatch.setattr(SimulatedHub, "attached", lambda hub: parse_listing(f"R5CX {state}"))
    result = cli("--simulate", "devices", "--json")
    [entry] = json.loads(result.stdout)
    assert (result.exit_code, entry["state"], entry["facts"]["soc"]["value"]) == (3, state, None)
    assert remedy in entry["remedy"]
    assert remedy in cli("--simulate", "devices").stdout


@pytest.mark.parametrize(("flags", "label"), [((), "SIMULATED"), (("--markdown",), "(simulated device)")])
def test_each_simulated_device_is_labelled(cli, flags, label):
    assert cli("devices", "--simulate", *flags).stdout.count(label) == 4
