"""What each format makes of a known snapshot, and how a large one is folded to fit."""

import collections
import random
import re

import pytest

from harness import made_up
from harness.made_up import PERIOD, sample

serve = made_up.serve

BRIEF = {"seconds": 0.001}


def folded(server, route="profile", **query):
    lines = server.get(route, format="folded", **query).text.splitlines()
    stacks = {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(stacks) == len(lines), "a stack has two lines"
    return stacks


def test_counts_keep_the_total(serve):
    server = serve(*(sample(f"f{i}", values=(PERIOD * 3 // 10,)) for i in range(100)))
    profile = server.profile(**BRIEF)
    assert (profile.total(type="samples"), profile.total(type="cpu")) == (30, 30 * PERIOD)
    assert sum(folded(server, **BRIEF).values()) == 30
    assert sum(folded(server, sample_index="CPU", **BRIEF).values()) == 30 * PERIOD


def test_names_from_the_host_stay_text(serve):
    server = serve(sample("a;b\r c\udcff", "é\udced\udca0\udc80", thread="cut\udce2\udc82",
                          labels="k=v=1|k=again|thread=mine|=x|empty=|pprof::a=1|bad\udcff=\x1b|"),
                   ("comment", "one;two|three 4"))
    (only,) = server.profile(**BRIEF).samples
    assert only.stack == ("a;b\r c\ufffd", "é\ufffd\ufffd\ufffd")
    assert only.labels == {"thread": "cut\ufffd\ufffd", "pid": 1, "k": "v=1", "bad\ufffd": "\x1b"}
    assert folded(server, **BRIEF) == {"[comment: one:two three 4]": 0,
                                       "a:b  c\ufffd;é\ufffd\ufffd\ufffd": 1}
    for debug in (1, 2):
        text = server.get("threads", debug=debug).text
        assert "\n# one;two three 4\n" in text and not re.search("[\r\x1b]", text)


def test_addresses_are_distinct_stable_and_inside_their_mappings(serve):
    modules = [("module", serial, 0x400000, 0x401000, 0, f"/gone/{serial}") for serial in (5, 2, 9)]
    samples = [sample("!4", "@1 0x400010", "script|a.lua|1"), sample("@2 0x400010", "!2"),
               sample("script|a.lua|2", "@2 0x3ff000", "@2 0x480000"), sample(), sample("@7 1")]

    def addresses(profile):
        return {(frame.name, frame.line): frame.address
                for entry in profile.samples for frame in entry.frames}

    server = serve(*modules, *samples)
    profile = server.profile("mutex")
    assert profile.mappings[0].filename == "/gone/5"
    assert len(set(addresses(profile).values())) == len(addresses(profile)) == 9
    server.hold(*modules, sample("newcomer", "!1"), *reversed(samples))
    assert addresses(server.profile("mutex")).items() > addresses(profile).items()


def test_folded_stacks_join_what_reads_the_same(serve):
    server = serve(sample("main|m.c|1", "f", values=(1, 10, 1, 10), thread="a"),
                   sample("main|m.c|2", "f", values=(2, 20, 1, 5), pid=2),
                   sample("main|m.c|2", values=(1, 7, 0, 0)))
    assert folded(server, "heap") == {"main;f": 15}
    assert folded(server, "allocs") == {"main;f": 30, "main": 7}


@pytest.mark.parametrize("route, heading, first", [
    ("heap", "heap profile: 4: 44 [3: 30] @ heapprofile", "3: 40 [1: 10] @"),
    ("mutex", "--- mutex:\ncycles/second=1000000000\nsampling period=1", "20 2 @"),
    ("threadcreate", "threadcreate profile: total 3", "2 @"),
])
def test_debug_text_follows_gos_layout(serve, route, heading, first):
    server = serve(sample("main|m.c|3", "f", values=(2, 20, 1, 4)),
                   sample("main|m.c|3", "g", values=(1, 10, 3, 40)))
    text = server.get(route, debug=1).text
    assert text.startswith(f"{heading}\n{first} 0x")
    assert len(re.findall(r"^#\t0x\w+\t[fg]\n#\t0x\w+\tmain\tm.c:3$", text, re.MULTILINE)) == 2


def test_threads_are_grouped_and_deadlocks_reported(serve):
    def thread(id, name, owner=0):
        state = "state=blocked in futex|" if owner else "route=/a|state=running|"
        return sample("start", "lock|l.c|7" if owner else "work", key=id, thread=name, pid=10,
                      labels=state, values=(1, 1_500_000_000, owner, owner and 0x1000 + owner))

    server = serve(thread(11, "behind", 12), thread(13, "b", 12), thread(12, "a", 13),
                   thread(14, "pool"), thread(15, "pool"), thread(16, "self", 16),
                   thread(17, "orphan", 99))
    assert [entry.value for entry in server.profile("goroutine").select("work")] == [2]
    grouped = server.get("threads", debug=1).text
    assert re.findall(r"^(\d+) @", grouped, re.MULTILINE) == ["5", "2"]
    assert '# 2 named "pool", pid=10, route=/a, state=running\n' in grouped

    heading, cycle, alone, *threads = server.get("threads", debug=2).text.split("\n\n")
    assert (heading, len(threads)) == ("7 threads", 7)
    assert cycle == ('deadlock: a cycle of 2 threads\n'
                     '\tthread 12 "a" waits for mutex 0x100d, held by thread 13 "b"\n'
                     '\tthread 13 "b" waits for mutex 0x100c, held by thread 12 "a"')
    assert alone.startswith('deadlock: a cycle of 1 thread\n\tthread 16 "self"')
    assert re.fullmatch(r'thread 11 "behind" \[blocked in futex\], pid 10, CPU time 1.500 s\n'
                        r'waits for mutex 0x100c, held by thread 12 "a"\n'
                        r'\t0x\w+\tlock\tl.c:7\n\t0x\w+\tstart', threads[0])
    assert "label route=/a" in threads[3] and "thread 99, which has ended" in threads[6]


def tree(i):
    return "main", f"a{i % 7}", f"b{i % 500}", f"c{i}"


LARGE = {
    "stacks": (20_000, lambda i: {"frames": tree(i), "thread": f"t{i % 3}"}),
    "roots": (17_000, lambda i: {"frames": (f"r{i}",)}),
    "pids": (17_000, lambda i: {"frames": tree(i % 50), "pid": i + 2}),
    "threads": (17_000, lambda i: {"frames": tree(i % 50), "thread": f"t{i}"}),
    "labels": (17_000, lambda i: {"frames": tree(i % 50), "labels": f"id={i}|"}),
    "names": (1500, lambda i: {"frames": (*tree(i), f"{i}" + "x" * 2000)}),
}


@pytest.mark.parametrize("what", LARGE)
def test_too_much_is_folded_with_exact_totals(serve, what):
    count, describe = LARGE[what]
    generator, lines, truth = random.Random(1), [], collections.Counter()
    for i in range(count):
        options, value = describe(i), generator.randrange(1, 1000)
        frames = options.pop("frames")
        lines.append(sample(*frames, values=(value,), **options))
        truth[frames] += value
    truth["main", "heavy"] = 10**6
    server = serve(*lines, sample("main", "heavy", values=(10**6,), pid=1, labels="id=x|"))

    profile = server.profile(**BRIEF)
    assert profile.total() == sum(truth.values())
    assert "full=1" in profile.comments[0]
    assert len(profile.samples) > 12_000 or profile.size > 1_500_000, "more would have fitted"
    (heavy,) = profile.select("heavy")
    assert (heavy.value, heavy.labels) == (10**6, {"thread": "main", "pid": 1, "id": "x"})
    callers = {stack[:depth] for stack in truth for depth in range(len(stack))}
    for stack, value in profile.stacks().items():
        assert stack[:-1] in callers if stack[-1] == "[folded]" else truth[stack] == value
    if what in ("pids", "threads", "labels"):
        assert "[folded]" not in profile.functions(), "stacks matter more than light labels"
    if what == "stacks":
        assert profile.total(thread="t1") == sum(line[3] for line in lines[1::3])
        assert len(folded(server, sample_index="cpu", **BRIEF)) <= 16_001
        assert server.profile(full=1, **BRIEF).stacks() == truth


def test_folded_cumulative_values_do_not_fall(serve):
    """Alloy subtracts each scrape from the next, by addresses and labels."""
    generator = random.Random(2)
    values = [generator.randrange(1, 100) for _ in range(17_000)]
    server, previous = serve(), {}
    for _ in range(3):
        values = [value + generator.randrange(100) for value in values] + [1] * 1000
        server.hold(*(sample(*tree(i), values=(1, value), pid=1 + i // 100)
                      for i, value in enumerate(values)))
        profile = server.profile("mutex")
        assert profile.total() == sum(values)
        present = {(*(frame.address for frame in entry.frames), *entry.labels.items()): entry.value
                   for entry in profile.samples}
        assert all(present.get(key, 0) >= value for key, value in previous.items())
        previous = present

    values[-1] = sum(values)
    server.hold(*(sample(*tree(i), values=(1, value)) for i, value in enumerate(values)))
    assert server.profile("mutex").total(*tree(len(values) - 1)) == values[-1]
