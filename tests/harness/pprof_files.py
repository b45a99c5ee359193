"""pprof files from other writers than pprofd, and what `pprofd top` and Go make of them."""

import collections
import functools
import gzip
import re

from .go import go_pprof
from .paths import PPROFD, ROOT, cache_directory, locked
from .process import free_port, run
from .wire import ProfileMessage

CPU = (("samples", "count"), ("cpu", "nanoseconds"))
TICK_NS = 10_000_000
GO_KINDS = ["profile", "heap", "allocs", "mutex", "block", "goroutine"]

Row = collections.namedtuple("Row", "self self_share total total_share")


def string(message, text):
    """The index of a string, which is added if it is new."""
    text = text if isinstance(text, bytes) else text.encode()
    if text not in message.string_table:
        message.string_table.append(text)
    return list(message.string_table).index(text)


def made_up(stacks, types=CPU, period=None, comments=()):
    """A message with no mappings or addresses. `stacks` gives the values for each "root;leaf", or
    a number of CPU samples. "a+b" is one location, with b inlined in a."""
    message = ProfileMessage(string_table=[b""])
    for name, unit in types:
        message.sample_type.add(type=string(message, name), unit=string(message, unit))
    if period := period or (types == CPU and (*CPU[1], TICK_NS)):
        message.period_type.type = string(message, period[0])
        message.period_type.unit = string(message, period[1])
        message.period = period[2]
    message.comment.extend([string(message, comment) for comment in comments])

    @functools.cache
    def function(name):
        message.string_table.append(name.encode(errors="surrogateescape"))
        return message.function.add(id=1000 + 7 * len(message.function),
                                    name=len(message.string_table) - 1).id

    @functools.cache
    def location(names):
        added = message.location.add(id=2**40 - len(message.location))
        for name in reversed(names.split("+")):
            added.line.add(function_id=function(name))
        return added.id

    for stack, values in stacks.items():
        message.sample.add(
            location_id=[location(names) for names in reversed(stack.split(";")) if names],
            value=[values, values * TICK_NS] if isinstance(values, int) else values)
    return message


def save(path, message):
    path.write_bytes(gzip.compress(message.SerializeToString(), 1))
    return path


def go_profile(kind):
    """The path of a profile that a Go program wrote of itself."""
    source = ROOT / "tests/programs/profiled.go"
    directory = cache_directory() / f"go-profiles-{source.stat().st_mtime_ns}"
    directory.mkdir(exist_ok=True)
    with locked(directory / "lock"):
        if not (directory / "made").exists():
            run("go", "run", source, cwd=directory, timeout=280,
                env={"CGO_ENABLED": 0, "GOCACHE": cache_directory() / "go"})
            (directory / "made").touch()
    return directory / kind


def go_difference(directory):
    """The path of what `go tool pprof -diff_base` makes of 2 s of CPU and a later 2.5 s."""
    before = save(directory / "before", made_up({"main;parse": 100, "main;gone": 60, "main": 40}))
    after = save(directory / "after", made_up({"main;parse": 200, "main;new": 10, "main": 40}))
    path = directory / "difference"
    go_pprof("-proto", "-symbolize=none", "-output", path, "-diff_base", before, after)
    return path


def top(*arguments, **options):
    return run(PPROFD, "top", *arguments, **options)


def rows(result):
    """The table of `pprofd top`, by function."""
    cell = r" +(-?[\d.]+(?: \w+)?) +(-?[\d.]+)%"
    return {name: Row(own, float(own_share), total, float(total_share))
            for own, own_share, total, total_share, name
            in re.findall(f"^{cell}{cell}  (.*)$", result.stdout, re.M)}


def go_rows(source, *flags):
    """Self and total by function, in the sample type's own unit, as `go tool pprof` has them."""
    text = go_pprof("-top", "-nodefraction=0", "-nodecount=100000", "-symbolize=none", *flags,
                    source).stdout
    pattern = r"^ *(-?\d+)\w* +\S+% +\S+% +(-?\d+)\w* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$"
    return {name: (int(own), int(total)) for own, total, name in re.findall(pattern, text, re.M)}


def exact_unit(kind):
    """The flag that keeps Go from rounding."""
    return "-unit=" + {"heap": "B", "allocs": "B", "goroutine": "count"}.get(kind, "ns")


def open_file(launch, path, *flags):
    """Starts `pprofd open`."""
    address = f"127.0.0.1:{free_port()}"
    server = launch.plain(PPROFD, "open", "--listen", address, *flags, path, address=address)
    server.wait_for_port()
    return server
