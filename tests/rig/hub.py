"""A loopback stand-in for a model hub and for llama.cpp's releases, with the faults of a real link."""

import contextlib
import functools
import hashlib
import json
import re
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"
"""A repository whose name holds "gated" wants it."""


@functools.cache
def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self, folder, mbps=0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.rate = folder, mbps * 1e6
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"HF_ENDPOINT": self.url, "WORKBENCH_GITHUB_API": self.url}
        self.commit = "c0ffee" + "0" * 34
        self.repos, self.releases, self.hashes = {}, {}, {}
        self.requests = []
        """Each request's host, path and Authorization header."""
        self.sent = []
        """Each piece of a file that was sent: its name, first byte and length."""
        self.cut_at = self.hold_at = self.corrupt_at = None
        """The byte at which the next download is dropped; at which each waits for `holding` to end; that is changed."""
        self.holding, self.released = threading.Event(), threading.Event()
        self.refusal = None
        """The status, headers and body with which to answer everything."""
        self.ignores_ranges = self.hides_hashes = False
        self.free_at, self.link = 0.0, threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Clients hang up.

    def add_model(self, repo, name, path, digest=None):
        """Give a huge sparse file a made-up digest."""
        self.repos.setdefault(repo, {})[name] = path
        self.hashes[path] = digest or sha256(path)

    def add_release(self, tag, **packages):
        """Pack folders as llama.cpp does. A keyword is an archive's kind, with _ for -. The last tag is the latest."""
        self.releases[tag] = {}
        for kind, package in packages.items():
            path = self.folder / f"llama-{tag}-bin-{kind.replace('_', '-')}.tar.gz"
            with tarfile.open(path, "w:gz", compresslevel=0) as archive:
                archive.add(package, f"llama-{tag}")
            self.releases[tag][path.name], self.hashes[path] = path, sha256(path)

    def sent_bytes(self, suffix=""):
        return sum(count for name, _, count in self.sent if name.endswith(suffix))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.headers["Host"], path, self.headers["Authorization"]))
        if hub.refusal:
            self.answer(hub.refusal[2], *hub.refusal[:2])
        elif found := re.fullmatch(r"/repos/ggml-org/llama\.cpp/releases/(?:latest|tags/(.+))", path):
            self.release(found[1])
        elif path == "/nightly-tag.txt":
            self.answer(f"{list(hub.releases)[-1]}\n".encode())
        elif found := re.fullmatch(r"/files/(\d+)", path):
            self.send_file(list(hub.hashes)[int(found[1])])
        elif found := re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/[^/]+/?(.*)", path):
            self.repository(*found.groups())
        else:
            self.answer({}, 404)

    do_HEAD = do_GET  # noqa: N815

    def address_of(self, file):
        """Both services send files from another host."""
        return f"http://localhost:{self.server.server_port}/files/{list(self.server.hashes).index(file)}"

    def release(self, tag):
        hub = self.server
        if tag is None:
            pointer = {"name": "nightly-tag.txt", "size": 7, "browser_download_url": f"{hub.url}/nightly-tag.txt"}
            return self.answer({"tag_name": "v1.0.0", "assets": [pointer]})
        if tag not in hub.releases:
            return self.answer({"message": "Not Found"}, 404)
        assets = [
            {
                "name": name,
                "size": file.stat().st_size,
                "digest": None if hub.hides_hashes else f"sha256:{hub.hashes[file]}",
                "browser_download_url": self.address_of(file),
            }
            for name, file in hub.releases[tag].items()
        ]
        return self.answer({"tag_name": tag, "assets": assets})

    def repository(self, repo, verb, name):
        hub = self.server
        files = hub.repos.get(repo)
        locked = "gated" in repo and self.headers["Authorization"] != f"Bearer {TOKEN}"
        if files is None:
            self.answer({}, 401, {"X-Error-Code": "RepoNotFound"})
        elif verb == "revision":
            self.answer({"id": repo, "sha": hub.commit, "cardData": {"license": "apache-2.0"}})
        elif verb == "tree":
            hidden = locked or hub.hides_hashes
            self.answer(
                [
                    {
                        "path": name,
                        "size": file.stat().st_size,
                        "lfs": {"oid": "*" * 64 if hidden else hub.hashes[file]},
                    }
                    for name, file in files.items()
                ]
            )
        elif locked:
            self.answer({}, 401, {"X-Error-Code": "GatedRepo"})
        else:
            file = files[name]
            about = {"X-Linked-Etag": f'"{hub.hashes[file]}"', "X-Linked-Size": file.stat().st_size}
            self.answer(b"", 302, {"Location": self.address_of(file), **about})

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, body, status=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.start(status, {"Content-Length": len(data), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_file(self, path):
        hub, size = self.server, path.stat().st_size
        asked = None if hub.ignores_ranges else re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        at, end = (int(asked[1]), min(int(asked[2]) + 1, size)) if asked else (0, size)
        span = {"Content-Range": f"bytes {at}-{end - 1}/{size}"} if asked else {}
        self.start(206 if asked else 200, {"Content-Length": end - at, **span})
        with path.open("rb") as file, contextlib.suppress(OSError):
            file.seek(at)
            while data := bytearray(file.read(min(1 << 18, end - at))):
                piece = range(at, at + len(data))
                if hub.corrupt_at is not None and hub.corrupt_at in piece:
                    data[hub.corrupt_at - at] ^= 1
                if hub.cut_at is not None and hub.cut_at in piece:
                    hub.cut_at = None
                    return
                if hub.hold_at is not None and hub.hold_at in piece:
                    hub.holding.set()
                    hub.released.wait()
                self.pace(len(data))
                hub.sent.append((path.name, at, len(data)))
                self.wfile.write(data)
                at += len(data)

    def pace(self, count):
        hub = self.server
        if hub.rate:
            with hub.link:
                until = hub.free_at = max(hub.free_at, time.monotonic() - 0.02) + count / hub.rate
            time.sleep(max(0, until - time.monotonic()))

    def log_message(self, *_):
        pass
