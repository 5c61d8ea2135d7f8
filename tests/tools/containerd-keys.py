#!/usr/bin/env python3
"""Prints agent/src/config/spec/containerd_settings/keys.txt, from the defaults of the real containerd 1 and 2."""

import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INSTALL = Path(__file__).resolve().parent / "install"
PROGRAMS = {"image": "root/usr/bin/containerd", "containerd2": "usr/bin/containerd"}
LEGEND = """\
# Made by tests/tools/containerd-keys.py: the major versions that have a key, its type, and the keys that lead to it.
# `*` stands for any name."""
TYPES = {bool: "boolean", int: "integer", float: "float", str: "string", list: "array"}
# In these tables the names are the user's own.
NAMED = ["runtimes", "stream_processors", "timeouts"]


def keys(table: dict[str, Any], parents: list[str]) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        path = [*parents, "*" if parents and parents[-1] in NAMED else key]
        if isinstance(value, dict):
            yield " ".join(path), "table"
            yield from keys(value, path)
        else:
            yield " ".join(path), TYPES[type(value)]


def main() -> None:
    majors: dict[tuple[str, str], set[str]] = {}
    for major, (tool, program) in enumerate(PROGRAMS.items(), 1):
        folder = subprocess.check_output([INSTALL, tool], text=True).strip()
        printed = subprocess.check_output(["unshare", "--net", f"{folder}/{program}", "config", "default"], text=True)
        for row in keys(tomllib.loads(printed), []):
            majors.setdefault(row, set()).add(str(major))
    print(LEGEND)
    for (path, kind), found in sorted(majors.items()):
        print("".join(sorted(found)), kind, path)


main()
