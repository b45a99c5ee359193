"""What a thread loses to each sample, under pprofd and under its runtime's usual profiler.

Under 40 functions, a loop reads the clock and adds up its gaps. So this counts the timer and the
signal too, and any other way of stopping a thread."""

import re
import statistics

from common import PLACEMENTS, Launcher, heading, row
from harness import hotspot
from harness.runtimes import find_program

HZ, DEPTH, SLICES, ROUNDS = 250, 40, 60, 7
SLICE_NS = 20_000_000
GAP_NS = 2000  # anything shorter is the loop itself

PYTHON = "\n".join([f"""from time import monotonic_ns as now
def f0():
    for _ in range({SLICES}):
        lost, last = 0, now()
        end = last + {SLICE_NS}
        while last < end:
            gap = now() - last
            last += gap
            lost += gap if gap > {GAP_NS} else 0
        print("lost", lost)""", *(f"def f{i + 1}(): f{i}()" for i in range(DEPTH)), f"f{DEPTH}()"])
NODE = "\n".join([f"""const now = () => performance.now() * 1e6;
function slice() {{
    let lost = 0;
    for (let last = now(), end = last + {SLICE_NS}, gap; last < end; last += gap)
        if ((gap = now() - last) > {GAP_NS}) lost += gap;
    return Math.round(lost);
}}
function f0() {{ for (let i = 0; i < {SLICES}; i++) console.log("lost " + slice()); }}""",
                  *(f"function f{i + 1}() {{ f{i}(); }}" for i in range(DEPTH)), f"f{DEPTH}();"])
JAVA = "\n".join([f"""public class Deep {{
static long slice() {{
    long lost = 0;
    for (long last = System.nanoTime(), end = last + {SLICE_NS}, gap; last < end; last += gap)
        if ((gap = System.nanoTime() - last) > {GAP_NS}) lost += gap;
    return lost;
}}
static void f0() {{ for (int i = 0; i < {SLICES}; i++) System.out.println("lost " + slice()); }}""",
                  *(f"static void f{i + 1}() {{ f{i}(); }}" for i in range(DEPTH)),
                  f"public static void main(String[] arguments) {{ f{DEPTH}(); }} }}"])


def lost_us(file, source, command, placement):
    """In the time of one sample, by the median slice. The first third may be warming up."""
    with Launcher(placement or PLACEMENTS[0]) as launch:
        (launch.directory / file).write_text(source)
        host = (launch.run(*command, file, flags=["--hz", HZ]) if placement else
                launch.plain(*command, file))
        host.wait(120)  # sleeping, so that nothing else runs
        slices = list(map(int, re.findall(r"^lost (\d+)", host.stdout, re.MULTILINE)))
        assert len(slices) == SLICES, host.describe()
        return statistics.median(slices[SLICES // 3:]) / 1000 / (SLICE_NS * HZ / 1e9)


def quartiles(figures):
    low, middle, high = statistics.quantiles(figures)
    return f"{middle:.0f} ({low:.0f} to {high:.0f})"


def main():
    python, node = find_program("python3"), find_program("node")
    java = hotspot.find_jdk(None) / "bin/java"
    heading("Lost to a sample, µs: median and quartiles", "Embedded", "Supervised", "Peer")
    for name, file, source, program, peer_name, peer in [
            ("Python", "deep.py", PYTHON, python, "py-spy",
             [find_program("py-spy"), "record", "-r", HZ, "-o", "out.svg", "--", python]),
            ("Node.js", "deep.js", NODE, node, "`--cpu-prof`",
             [node, "--cpu-prof", f"--cpu-prof-interval={10**6 // HZ}"]),
            ("Java", "Deep.java", JAVA, java, "JFR",
             [java, "-XX:StartFlightRecording=settings=none,+jdk.ExecutionSample#enabled=true,"
              f"+jdk.ExecutionSample#period={1000 // HZ}ms,filename=out.jfr"])]:
        ways = [([program], placement) for placement in (None, *PLACEMENTS)] + [(peer, None)]
        bare, *others = zip(*([lost_us(file, source, *way) for way in ways] for _ in range(ROUNDS)))
        cells = [quartiles([figure - base for figure, base in zip(figures, bare)])
                 for figures in others]
        row(name, *cells[:-1], f"{peer_name} {cells[-1]}")
