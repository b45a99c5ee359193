"""How the profiler's time and memory grow with the job: in size, and over time."""

import random
import shutil
import time

from common import BENCH, MIB, Launcher, archives, heading, own_seconds, row
from harness import EMBEDDED, SUPERVISED, build, resources, run, servers
from names import large_program

JOBS = {"threads": 200, "depth": 50, "stacks": 10_000, "modules": 50}
REQUESTS = 5
HISTORY_SAMPLES = 15 * 60 * 100
SETTLE_SECONDS = 4

NODE_LOAD = """
const text = JSON.stringify(Array.from({length: 2000}, (_, i) => ({i, name: 'n' + i})));
for (;;) require('zlib').deflateSync(text.replace(/n\\d+/g, JSON.parse(text).length));
"""


def job_cost(job, size, requests=1, placement=EMBEDDED):
    """The profiler's CPU seconds and added MiB, from before the job until its profiles are out."""
    with Launcher(placement) as launch:
        for i in range(size if job == "modules" else 0):
            shutil.copy(build(BENCH / "growth.c", "-DPLUGIN", "-shared", "-fPIC", "-w"),
                        launch.directory / f"{i}.so")
        host = launch.run(build(BENCH / "growth.c"), job, size)
        host.profile(seconds=0.1)
        seconds, held = own_seconds(host), resources.private_bytes(host.pid)
        # Windows that are open throughout, where the measure is their number.
        opened = [host.begin(seconds=8) for _ in range(requests if requests > 1 else 0)]
        host.send("")
        host.wait_for_output("done", 300)
        profiles = [request.profile() for request in opened] or [host.profile(**{"from": "-15m"})]
        assert all(profile.total() > 0 and not profile.total("[lost]") for profile in profiles)
        seconds = own_seconds(host) - seconds
        time.sleep(SETTLE_SECONDS)
        return seconds, (resources.private_bytes(host.pid) - held) / MIB


def growth():
    heading("Job", "Sizes", "Profiler's CPU, ms", "Ratio", "Process's memory added, MiB")
    cases = [(job, size, job_cost(job, size), job_cost(job, 10 * size))
             for job, size in JOBS.items()]
    cases.append(("modules, supervised", JOBS["modules"], *(
        job_cost("modules", factor * JOBS["modules"], placement=SUPERVISED) for factor in (1, 10))))
    cases.append(("overlapping requests", REQUESTS,
                  *(job_cost("stacks", 2000, count) for count in (REQUESTS, 10 * REQUESTS))))
    for job, size, small, large in cases:
        row(job, f"{size:,}, {10 * size:,}", f"{small[0] * 1000:.0f}, {large[0] * 1000:.0f}",
            f"{large[0] / small[0]:.1f}", f"{small[1]:.1f}, {large[1]:.1f}")


def first_answer(name, *command):
    with Launcher() as launch:
        host = launch.run(*command)
        asked = time.monotonic()
        response = host.get("profile", seconds=10, format="folded")
        late = time.monotonic() - asked - 10
        assert response.status == 200 and response.body
        metrics = host.metrics()
        time.sleep(SETTLE_SECONDS)
        row(name, f"{late * 1000:.0f}", f"{own_seconds(host) * 1000:.0f}",
            "yes" if metrics["pprofd_profiles_hurried_total"] else "no",
            f"{host.metrics()['pprofd_symbolizer_bytes'] / MIB:.1f}")


def large_programs():
    heading("Program", "First answer after a 10 s window, ms", "Profiler's CPU, ms",
            "Names hurried", "Names held afterwards, MiB")
    first_answer("Node.js", "node", "-e", NODE_LOAD)
    library = large_program()
    offsets = [line.split()[0] for line in run("nm", library).stdout.splitlines()
               if line.endswith(" t _ZN6shapes5orderEi")]
    first_answer(f"C++, {library.stat().st_size // 10**6} MB with debug information",
                 build(BENCH / "large.c"), library, *offsets)


def history():
    """Real stacks, gathered at a high rate so that they vary as 15 minutes' worth would."""
    with Launcher() as launch:
        server = servers.redis(launch)
        launch.plain(*server.load_command)
        stacks = []
        while len(stacks) < HISTORY_SAMPLES:
            for sample in server.host.profile(seconds=10, hz=5000, full=1).samples:
                line = " ".join(f"{frame.address:x}" for frame in reversed(sample.frames)
                                if not frame.inlined)
                stacks += [line] * sample.values["samples"]
        random.Random(1).shuffle(stacks)
        del stacks[HISTORY_SAMPLES:]
        path = launch.directory / "stacks"
        path.write_text("\n".join(stacks) + "\n")
        replay = build(BENCH / "history.c", *archives("store", "snapshot", "unwinder", "channel",
                                                      "terms", "base"))
        sizes = run("sh", "-c", '"$0" <"$1"', replay, path).stdout
    heading("Distinct stacks in 15 minutes of Redis", "Memory after each 15 minutes, MiB")
    row(f"{len(set(stacks)):,}", ", ".join(f"{int(size) / MIB:.2f}" for size in sizes.split()))
