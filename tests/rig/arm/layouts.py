"""Seeded folders of libraries, good and bad, for comparing `doctor` with a real loader."""

import random
import struct
import subprocess
from pathlib import Path

from workbench.simulator.builders import elf
from workbench.storage import asset

CHAIN = ("libtop.so", "libmid.so", "libleaf.so")
RPATHS = {
    "plain": [],
    "runpath": ["--enable-new-dtags", "-rpath", "$ORIGIN/../b"],
    "rpath": ["--disable-new-dtags", "-rpath", "$ORIGIN/../b"],
}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4096\n"
_SOURCES = {
    "program": "int top(void); int main(void) { return top(); }",
    "libtop.so": "int mid_call(void); int top(void) { return mid_call(); }",
    "libmid.so": "int leaf_call(void); int mid_call(void) { return leaf_call(); }",
    "libleaf.so": "int leaf_call(void) { return 0; }",
    "old leaf": "int leaf_older(void) { return 0; }",
}


def build_chain(folder, libc, target="aarch64-linux-gnu", linker="/lib/ld-linux-aarch64.so.1"):
    """Compile a program that calls through CHAIN. Return each file's bytes by (name, kind of rpath)."""

    def compile_(source, *input_file):
        command = ["clang-19", f"--target={target}", "-O1", "-fPIC", "-c", "-o", "-", *(input_file or ["-xc", "-"])]
        path = folder / f"{len(list(folder.iterdir()))}.o"
        path.write_bytes(subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout)
        return path

    def link(name, *arguments):
        command = ["ld.lld-19", "-z", "now", "--allow-shlib-undefined", "-o", folder / name, *arguments, libc]
        subprocess.run(command, check=True)
        return (folder / name).read_bytes()

    objects = {name: compile_(source) for name, source in _SOURCES.items()}
    start = compile_("", asset("probe/start.S"))
    built = {("libleaf.so", "old"): link("libleaf.so", "-shared", "-soname", "libleaf.so", objects["old leaf"])}
    needs = []
    for name in (*reversed(CHAIN), "program"):
        form = ["-pie", "--dynamic-linker", linker, start] if name == "program" else ["-shared", "-soname", name]
        for kind, flags in RPATHS.items():
            built[name, kind] = link(name, *form, *flags, objects[name], *needs)
        needs = [folder / name]
    return built


def without_sections(library):
    return library[:0x28] + bytes(8) + library[0x30:0x3C] + bytes(4) + library[0x40:]


def with_zeroed_tail(library):
    (sections,) = struct.unpack_from("<Q", library, 0x28)
    return library[:sections].ljust(len(library), b"\0")


DAMAGE = {
    "x86": lambda library: library[:18] + b"\x3e\0" + library[20:],
    "hexagon": lambda library: elf("v73"),
    "pointer": lambda library: LFS_POINTER,
    "empty": lambda library: b"",
    "cut in its headers": lambda library: library[:200],
    "cut at its end": lambda library: library[:-100],
    "no sections": without_sections,
    "zeroed tail": with_zeroed_tail,
}


def put(path, data, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(mode)


def linker_layout(seed, folder: Path, built):
    """Scatter the chain over a folder. Return the LD_LIBRARY_PATH to start it with, and the layout in words."""
    chance = random.Random(seed)
    kind = chance.choice(list(RPATHS))
    put(folder / "bin/program", built["program", kind], 0o755)
    words = [f"program: {kind}"]
    for name in CHAIN:
        for place in chance.sample(["a", "b", "."], chance.choice([1, 2, 2, 3])):
            kind = chance.choice(["plain", *RPATHS])
            fault = chance.choice([*DAMAGE, "unreadable", "unreadable", "old"]) if chance.random() < 0.25 else ""
            data = built.get((name, fault)) or DAMAGE.get(fault, bytes)(built[name, kind])
            put(folder / place / name, data, 0 if fault == "unreadable" else 0o644)
            words.append(f"{place}/{name}: {kind} {fault}")
    entries = chance.sample(["a", "b", ".", "", "./a/", "nowhere"], chance.randint(1, 5))
    return chance.choice(":::;").join(entries), words


def skel_layout(seed, folder: Path, board_folder: Path):
    """Scatter copies of a skel. Return its name, and the variables to start with."""
    chance = random.Random(seed)
    name = f"lib{seed}_skel.so"
    skel = elf("v73", soname=name, exports=["x_skel_handle_invoke"])
    put(folder / "spare" / name, skel)
    places = [folder / each for each in ("a", "a/cdsp", "b c", ".", "cdsp")] + [board_folder, board_folder / "cdsp"]
    for place in chance.sample(places, chance.randint(1, 4)):
        fault = chance.choice(["", "", "", "decoy", "unreadable"])
        put(place / name, elf("linux-arm64") if fault == "decoy" else skel, 0 if fault == "unreadable" else 0o644)

    def path():
        return chance.choice(";;;:").join(chance.sample(["a", "b c", ".", "", "a/", "nowhere"], chance.randint(0, 3)))

    return name, {"ADSP_LIBRARY_PATH": path()} | ({"DSP_LIBRARY_PATH": path()} if chance.random() < 0.4 else {})
