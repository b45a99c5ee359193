"""Asks the symbolizer about a file directly, and asks other tools the same."""

import collections
import json
import os
import re
import subprocess

from .paths import BUILD
from .process import run
from .programs import build

Frame = collections.namedtuple("Frame", "name system_name file line start_line")
LIBRARIES = [BUILD / ".libs/libsymbol.a", BUILD / ".libs/libterms.a", BUILD / ".libs/libbase.a",
             "-lz", "-liberty", "-llzma", "-lzstd"]


def tool():
    return build("names/tool.c", *LIBRARIES)


def build_id(path):
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path, check=False).stdout)
    return found[1] if found else ""


def converse(command, lines, env=None):
    return subprocess.run(list(map(str, command)), input="".join(f"{line}\n" for line in lines),
                          stdout=subprocess.PIPE, text=True, errors="replace", check=True,
                          timeout=120, env={**os.environ, **(env or {})}).stdout


def look_up(path, addresses, identity=None, shown=None, bias=0, prefix=(), env=None,
            shortfalls=()):
    """Maps each address to its frames, innermost first. The symbolizer must own up to exactly the
    `shortfalls`, in the words of tool.c."""
    addresses = list(addresses)
    identity = build_id(path) if identity is None else identity
    command = [*prefix, tool(), path, identity, shown or path, f"{bias:x}"]
    answers = converse(command, (f"{address:x}" for address in addresses), env).split("\n\n")
    assert len(answers) == len(addresses) + 1
    told = {answer.partition("\n!")[2] for answer in answers} - {""}
    assert told == set(shortfalls), told
    return {address: [_frame(*line.split("\t")) for line in answer.split("\n!")[0].split("\n")]
            for address, answer in zip(addresses, answers)}


def _frame(name, system_name, file, line, start_line):
    return Frame(name, system_name, file, int(line), int(start_line))


def oracle(path, addresses):
    """The same, according to llvm-symbolizer."""
    output = converse(["llvm-symbolizer", "--no-demangle", "--output-style=JSON", f"--obj={path}"],
                      map(hex, addresses), {"DEBUGINFOD_URLS": ""})
    return {int(answer["Address"], 16): [
        Frame(None, frame["FunctionName"], frame["FileName"], frame["Line"], frame["StartLine"])
        for frame in answer["Symbol"]] for answer in map(json.loads, output.splitlines())}


def symbols(path, *flags):
    """Each function symbol's name and addresses."""
    rows = re.findall(r"^(\w+) (\w+) [tTwW] (.*)$", run("nm", "-S", *flags, path).stdout, re.M)
    return [(name, range(int(start, 16), int(start, 16) + int(size, 16)))
            for start, size, name in rows]


def functions(path, *flags):
    return dict(symbols(path, *flags))
