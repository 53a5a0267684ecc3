import os
import socket
import subprocess
import sys
import threading

import pytest

from workbench.device.adb import server as adb_server
from workbench.device.adb.address import ServerAddress, server_address
from workbench.device.adb.hub import AdbHub, parse_listing
from workbench.device.requests import FreeSpace
from workbench.errors import BadInput, NoDevice
from workbench.job import Job
from workbench.session import Session

LISTING = """\
R5CX1                  device usb:1-2 product:pa3q model:SM_S938B device:pa3q transport_id:1
R5CX2                  unauthorized usb:1-3 transport_id:2
f00d                   no permissions (missing udev rules? user is in the plugdev group); see [x] usb:1-4 transport_id:3
adb-X (2)._adb-tls-connect._tcp offline transport_id:4
0123456789ABCDEF       device usb:1-5 transport_id:5
0123456789ABCDEF       device usb:1-6 transport_id:6
(no serial number)     recovery usb:1-7 transport_id:7
"""


def test_every_state_is_listed_with_its_remedy():
    listed = parse_listing(LISTING)
    assert [(each.serial, each.state) for each in listed] == [
        ("R5CX1", "device"),
        ("R5CX2", "unauthorized"),
        ("f00d", "no permissions"),
        ("adb-X (2)._adb-tls-connect._tcp", "offline"),
        ("0123456789ABCDEF#5", "device"),
        ("0123456789ABCDEF#6", "device"),
        ("(no serial number)#7", "recovery"),
    ]
    assert listed[0].model == "SM S938B"
    assert [bool(each.remedy) for each in listed] == [not each.ready for each in listed]
    assert "udev" in listed[2].remedy


@pytest.mark.parametrize(
    ("flags", "environment", "expected"),
    [
        ((None, None), {}, "127.0.0.1:5037"),
        ((None, None), {"ANDROID_ADB_SERVER_PORT": ""}, "127.0.0.1:5037"),
        ((None, None), {"ANDROID_ADB_SERVER_PORT": "7", "ANDROID_ADB_SERVER_ADDRESS": "farm"}, "farm:7"),
        ((None, None), {"ANDROID_ADB_SERVER_PORT": "7", "ADB_SERVER_SOCKET": "tcp:farm:8"}, "farm:8"),
        ((None, None), {"ADB_SERVER_SOCKET": "tcp:8"}, "127.0.0.1:8"),
        ((None, None), {"ADB_SERVER_SOCKET": "tcp:[::1]:8"}, "[::1]:8"),
        (("lab", None), {"ADB_SERVER_SOCKET": "tcp:farm:8"}, "lab:5037"),
        ((None, 9), {"ANDROID_ADB_SERVER_PORT": "junk"}, "127.0.0.1:9"),
    ],
)
def test_the_server_is_found_as_adb_finds_it(flags, environment, expected):
    address = server_address(*flags, environment)
    assert str(address) == expected
    assert address.named == (expected != "127.0.0.1:5037")


@pytest.mark.parametrize("variable", ["ANDROID_ADB_SERVER_PORT", "ADB_SERVER_SOCKET"])
def test_a_bad_variable_is_named(variable):
    with pytest.raises(BadInput, match=variable):
        server_address(None, None, {variable: "99999"})


@pytest.fixture
def starts(monkeypatch):
    started = []
    monkeypatch.setattr(adb_server, "start_server", lambda: started.append(True))
    monkeypatch.setattr(adb_server, "find_adb", lambda: "adb")
    return started


def test_no_server_is_started_in_place_of_a_named_one(cli, closed_port, starts):
    result = cli("-P", closed_port, "devices")
    assert (result.exit_code, starts) == (3, [])
    assert f"No adb server answers at 127.0.0.1:{closed_port}" in result.stderr


def test_the_default_server_is_started_once(closed_port, starts):
    hub = AdbHub(ServerAddress(port=closed_port))
    for _ in range(2):
        with pytest.raises(NoDevice):
            hub.attached()
    assert starts == [True]


def test_a_server_that_answered_before_may_have_been_a_tunnel(rig, starts):
    attached = rig("linux-board")
    hub = AdbHub(ServerAddress(port=attached.hub.address.port))
    hub.attached()
    attached.kill_server()
    with pytest.raises(NoDevice, match="adb server"):
        hub.attached()
    assert starts == []


def test_without_adb_it_says_how_to_install_it(closed_port, monkeypatch):
    monkeypatch.setattr(adb_server, "find_adb", lambda: None)
    with pytest.raises(NoDevice) as error:
        AdbHub(ServerAddress(port=closed_port)).attached()
    assert "apt install adb" in error.value.remedy


def test_whatever_holds_the_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as impostor:

        def answer():
            with impostor.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n")
                connection.recv(100)

        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(NoDevice, match=rf"\(pid {os.getpid()}\) holds"):
            AdbHub(ServerAddress(port=impostor.getsockname()[1], named=True)).attached()


def test_an_empty_server_names_its_rival(rig):
    rival = rig("linux-board")
    rig()
    with pytest.raises(NoDevice) as error:
        Session().device()
    assert f"port {rival.hub.address.port}" in error.value.remedy


def test_connecting_over_the_network(rig, cli, closed_port):
    attached = rig("linux-board")
    attached.adb("disconnect", attached.serials[0])
    assert cli("connect", attached.serials[0]).stdout == f"connected to {attached.serials[0]}\n"
    assert cli("connect", f"127.0.0.1:{closed_port}").exit_code == 3
    assert cli("connect", f"127.0.0.1:{closed_port}", "--pair", "123456").exit_code == 3


def test_a_device_can_be_reached_by_its_transport(rig):
    device = rig("linux-board").hub.open("shared-serial#1")
    assert device.ask(FreeSpace())[FreeSpace()] > 0


def test_watching_outlives_the_cable_and_the_server(rig):
    attached, job = rig("linux-board"), Job()
    session = Session()
    news = session.watch(session.hubs[0], job)

    def usable(item):
        return isinstance(item, list) and item[0].ready

    assert usable(next(news))
    attached.unplug()
    assert next(news)[0].state == "offline"
    attached.kill_server()
    assert any(isinstance(item, NoDevice) for item in news)
    attached.start_server()
    assert any(map(usable, news))
    job.cancel()
    assert not any(isinstance(item, NoDevice) for item in news)


def test_one_of_several_devices_must_be_chosen(rig, monkeypatch):
    attached = rig("linux-board", "sa8295")
    with pytest.raises(BadInput, match="several"):
        Session().device()
    with pytest.raises(NoDevice, match="not attached"):
        Session(serials=["absent"]).device()
    monkeypatch.setenv("ANDROID_SERIAL", attached.serials[1])
    assert Session().device().serial == attached.serials[1]


def test_adbutils_is_imported_only_to_find_the_adb_that_it_bundles(monkeypatch):
    program = (
        "import sys, workbench.session; from workbench.device.adb.server import find_adb\n"
        "assert 'adbutils' not in sys.modules\n"
        "print(find_adb())"
    )
    for name, value in {"PATH": "", "ANDROID_ADB_SERVER_PORT": "", "ADBUTILS_ADB_PATH": sys.executable}.items():
        monkeypatch.setenv(name, value)
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == sys.executable
