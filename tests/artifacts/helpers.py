import io
import struct
import zipfile

from workbench.artifacts.identify import identify
from workbench.artifacts.source import Source

BUILD = "v2.47.0.260601114230"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 512659464\n"


class InMemory(Source):
    """Counts the bytes that are read from it."""

    def __init__(self, data, name="file"):
        self.data, self.name, self.path, self.size = bytes(data), name, f"/{name}", len(data)
        self.identity = f"{name} {hash(self.data)}"
        self.bytes_read = 0

    def open(self):
        source = self

        class Counted(io.BytesIO):
            def read(self, count=-1):
                data = super().read(count)
                source.bytes_read += len(data)
                return data

        return Counted(self.data)


def identified(data, name="file"):
    return identify(InMemory(data, name))


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def windows_dll(version="2.27.0.240926142112_100894"):
    resources = f"ProductVersion\0{version}\0".encode("utf-16-le")
    head = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xH2x", 64, b"PE", 0xAA64, 1, 0)
    return (head + struct.pack("<8s8xII16x", b".rsrc", len(resources), 512)).ljust(512, b"\0") + resources
