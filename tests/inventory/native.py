"""Compiling the probe, and stand-ins for the libraries that it opens."""

import shutil
import subprocess

import pytest

from workbench.storage import asset

PROBE = asset("probe")

# Answers for domain 3 as a v79 phone would, and dies if asked about another. It chatters, as vendor libraries do.
FASTRPC = """
long write(int, const void *, unsigned long);
int remote_handle_control(unsigned request, unsigned *query, unsigned size) {
    static const unsigned answers[] = {1, 1, 0, 6, 8 << 20, 1, 0x8c79};
    write(1, "fastrpc {says} hello", 20);
    if (request != 2 || size != 12) return 0x6c;
    if (query[0] != 3) __builtin_trap();
    query[2] = answers[query[1]];
    return 0;
}
"""
CRASHES = "int remote_handle_control(void) { return *(volatile int *)0; }"
HANGS = "int pause(void); int remote_handle_control(void) { for (;;) pause(); }"


def need(*programs, packages):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs Debian's {packages}")


def host_probe(folder):
    need("gcc", packages="gcc")
    subprocess.run(["gcc", "-O1", "-o", folder / "probe", PROBE / "probe.c", "-ldl"], check=True)
    return folder / "probe"


def library(path, source, *flags, compiler=("gcc",)):
    argv = [*compiler, "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-x", "none", *flags]
    subprocess.run(argv, input=source.encode(), check=True)
    return path
