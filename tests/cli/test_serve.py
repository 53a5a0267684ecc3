import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit


def test_serve_prints_its_url_and_ends_on_ctrl_c():
    words = [sys.executable, "-m", "workbench", "--simulate", "serve", "phone", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = urlsplit(server.stdout.readline().strip())
            assert (url.hostname, url.path) == ("127.0.0.1", "/v1")
            connection = HTTPConnection(url.netloc)
            connection.request("GET", "/v1/models")
            assert json.load(connection.getresponse())["data"]
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=20)[1]
    assert server.returncode == 130


def test_a_blocked_setup_is_not_served(cli):
    done = cli("--simulate", "serve", "sa8295-first-try", "--port", 0)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "wrong-abi" in done.stderr
