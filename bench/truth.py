"""pprofd's stacks beside perf's, of the same processes at the same time. perf needs root."""

import collections
import os
import re
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from common import Launcher, heading, row  # noqa: E402
from harness import run, servers, workloads  # noqa: E402

SECONDS = 10
WARM_UP_SECONDS = 2
HZ = 250
PERF_HZ = 251  # so that it keeps step with nothing
FLAGS = ["--hz", HZ]
ROOTS = {"_start", "__libc_start_main", "__libc_start_main_impl", "__libc_start_call_main",
         "start_thread", "clone", "clone3", "__clone", "__clone3", "__GI___clone3"}
KERNEL_START = 1 << 63
GENERATED = "generated code"
PerfFrame = collections.namedtuple("PerfFrame", "offset name file")


def serving(server, launch, load_command=None):
    launch.plain(*(load_command or server.load_command))
    return server.host


def postgresql(launch):
    server = servers.postgresql(launch, flags=FLAGS)
    return serving(server, launch, workloads.postgresql_jit(server.port))


PROGRAMS = {
    "Redis": lambda launch: serving(servers.redis(launch, flags=FLAGS), launch),
    "nginx": lambda launch: serving(servers.nginx(launch, flags=FLAGS), launch),
    "PostgreSQL with JIT": postgresql,
    "ffmpeg": lambda launch: launch.run(*workloads.ffmpeg(), flags=FLAGS),
    "GMP": lambda launch: launch.run(*workloads.gmp(), flags=FLAGS),
}


def perf_stacks(directory):
    """Each sample's frames in the program, leaf first, but for those of the profiler's threads."""
    text = run("perf", "script", "-i", "perf.data", "--no-inline", "--max-stack", 640, "-F",
               "comm,ip,sym,dso", cwd=directory, timeout=600, errors="replace").stdout
    for block in text.split("\n\n"):
        frames = [PerfFrame(int(address, 16), name.split("@")[0], file) for address, name, file in
                  re.findall(r"^\s+([0-9a-f]+) (.*) \((.*)\)$", block, re.M)]
        if block.strip() and not block.lstrip().startswith("pprofd-"):
            yield [frame for frame in frames if frame.offset < KERNEL_START]


def is_named(name):
    return not re.search(r"^\[|\+0x[0-9a-f]+$", name)


def function_shares(host, places):
    """By the function that each (mapping, address) is in. pprofd names both sides' addresses, so
    that aliases and functions without symbols count alike."""
    query = "+".join(hex(address) for mapping, address in places if mapping)
    answer = host.get("symbol", method="POST", body=query).text
    names = {int(address, 16): name
             for address, name in re.findall(r"^(0x\w+) (.*)$", answer, re.M)}
    shares = collections.Counter()
    for (mapping, address), weight in places.items():
        name = names.get(address, mapping.filename) if mapping else GENERATED
        shares[name] += weight / places.total()
    return shares


def largest_difference(host, profile, stacks):
    files = {mapping.filename: mapping for mapping in profile.mappings if mapping.build_id}
    ours, theirs = collections.Counter(), collections.Counter()
    for sample in profile.samples:
        if sample.stack[-1] != "[unsampled]":
            leaf = sample.frames[-1]
            ours[files.get(leaf.mapping.filename), leaf.address] += sample.value
    files = {os.path.realpath(name) if name[0] == "/" else name: mapping
             for name, mapping in files.items()}
    for leaf, *_ in filter(None, stacks):
        mapping = files.get(leaf.file)
        theirs[mapping, mapping.start + leaf.offset - mapping.file_offset if mapping else 0] += 1
    ours, theirs = (function_shares(host, places) for places in (ours, theirs))
    name = max(ours.keys() | theirs.keys(), key=lambda name: abs(ours[name] - theirs[name]))
    return f"{100 * abs(ours[name] - theirs[name]):.1f}, `{name}`"


def shares(stacks):
    """Of stacks as (names from the root, whether whole, weight): those that are whole, those that
    also have every name but the root's, and those whose leaf has a name."""
    total = sum(weight for _, _, weight in stacks)
    tests = (lambda names, whole: whole,
             lambda names, whole: whole and all(map(is_named, names[1:])),
             lambda names, whole: names and is_named(names[-1]))
    return [sum(weight for names, whole, weight in stacks if test(names, whole)) / total
            for test in tests]


def compare(title, start):
    with Launcher() as launch:
        host = start(launch)
        time.sleep(WARM_UP_SECONDS)
        request = host.begin(seconds=SECONDS, full=1)
        subprocess.run(list(map(str, [
            "perf", "record", "-q", "-N", "-o", "perf.data", "-e", "cpu-clock", "-F", PERF_HZ, "-m",
            "32M", "--call-graph", "dwarf,65528", "-p", ",".join(map(str, host.family())), "--",
            "sleep", SECONDS])), cwd=launch.directory, check=True)
        profile = request.profile()
        stacks = list(perf_stacks(launch.directory))
        samples = [sample for sample in profile.samples if sample.stack[-1] != "[unsampled]"]
        ours = shares([([frame.name for frame in sample.frames if not frame.inlined], sample.whole,
                        sample.value) for sample in samples])
        theirs = shares([([frame.name for frame in reversed(stack)],
                          any(frame.name in ROOTS for frame in stack), 1) for stack in stacks])
        row(title, *(f"{our:.1%} / {their:.1%}" for our, their in zip(ours, theirs)),
            largest_difference(host, profile, stacks))


def main():
    if os.geteuid() != 0:
        sys.exit("perf sees system time only as root")
    heading("pprofd / perf", "Whole", "Whole, with every name", "Leaf named",
            "Largest difference, points")
    for title, start in PROGRAMS.items():
        if not sys.argv[1:] or title.split()[0].lower() in map(str.lower, sys.argv[1:]):
            compare(title, start)


if __name__ == "__main__":
    main()
