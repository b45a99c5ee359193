"""PHP's frames, from the command and from FPM."""

import collections
import os
import socket
import struct
from pathlib import Path

import pytest

from harness import build, run, wait_until
from harness.attach import attach
from harness.process import needs_perf_events
from harness.runtimes import PROGRAMS, find_program, gather, history
from harness.scripts import (STRESS_SECONDS, assert_in_order, check_layout, check_stress,
                             find_interpreter, line_of, named_lines, own_lines, profile_to_the_end,
                             versions)

pytestmark = pytest.mark.both_placements

WORKLOAD = PROGRAMS / "php/workload.php"
MAIN = str(WORKLOAD)
LINES = named_lines(WORKLOAD)
LOOP = "execute_ex"
INNER = (r"App\inner", r"App\Shape::área")
CALLBACK = ("zend_call_function", LOOP)
SANDWICH = (r"App\sandwich", "usort", *CALLBACK, r"App\compare", "array_map", *CALLBACK, *INNER)


@pytest.fixture(params=versions("8.5"))
def php(request):
    return find_interpreter("php", request.param)


@pytest.fixture
def start(launch, php):
    def start(scenario, *flags, options=("-n",), env=None):
        host = launch.run(php, *options, WORKLOAD, scenario, flags=["--hz", 1000, *flags], env=env)
        host.wait_for_output("ready")
        return host

    return start


def script_names(sample):
    return [frame.name for frame in sample.frames if ".php" in frame.filename]


def test_layout(php):
    include = run(php + "-config", "--include-dir").stdout.strip()
    check_layout("runtimes/php/layouts.c", at_least=40,
                 *(f"-I{include}/{folder}" for folder in ["", "main", "Zend", "TSRM"]))


@pytest.mark.always_both(php="system")
def test_php_calls_c_calls_php(start):
    profile = gather(start("sandwich"), 500, *SANDWICH)
    assert_in_order(profile, "zend_execute", LOOP, MAIN, *SANDWICH, share=0.95)
    for sample in profile.select(*SANDWICH):
        assert [line_of(sample, name) for name in (MAIN, *SANDWICH[:5:4], INNER[0])] == [
            LINES[name] for name in ("main", "sandwich", "compare", "inner")]
        closure = script_names(sample)[3]
        assert closure.startswith("{closure:") and closure.endswith(f":{LINES['compare']}}}")
        assert {frame.filename for frame in sample.frames if "App" in frame.name} == {MAIN}
    # Nothing on these lines makes PHP store where it is.
    heavy, light = (profile.total(*INNER, where=lambda sample: line_of(sample, INNER[1]) == line)
                    for line in (LINES["heavy"], LINES["light"]))
    assert heavy + light > 0.9 * profile.total(*INNER)
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.15)


@pytest.mark.parametrize("scenario, order", [
    ("helper", ("md5", "PHP_MD5Update")),
    ("generators", ("iterator_to_array", "zend_generator_resume", LOOP, r"App\delegate",
                    r"App\relay", r"App\numbers", *INNER)),
    ("destructors", ("array_map", *CALLBACK, "zend_objects_destroy_object", *CALLBACK,
                     r"App\Guard::__destruct", *INNER)),
    ("deep", (*[r"App\descend"] * 521, *SANDWICH)),
], ids=lambda value: value if isinstance(value, str) else "")
def test_call_order(start, scenario, order):
    profile = gather(start(scenario), 150, order[-1])
    assert_in_order(profile, LOOP, MAIN, rf"App\{scenario}", *order, share=0.8)


def test_call_from_the_loop_s_cold_part(start):
    order = ("zend_execute", MAIN, r"App\warnings", "zend_error_zstr_at", *CALLBACK)
    assert_in_order(gather(start("warnings"), 150, *INNER), *order, r"App\on_warning", *INNER)


def test_fiber_is_under_the_code_that_resumed_it(start):
    profile = gather(start("fibers"), 150, *INNER)
    assert_in_order(profile, MAIN, r"App\fibers", *CALLBACK, r"App\task", *SANDWICH)
    assert profile.total("Fiber::resume", r"App\task") > 0


def test_deeper_stack_keeps_its_leaf_end(start):
    profile = gather(start("too_deep"), 100, *INNER)
    order = ("[truncated]", *[r"App\descend"] * 600)
    assert profile.total(*order, *INNER) == profile.total(*INNER) > 0, profile.describe()
    # A sample that meets new code while the rings are full keeps only its first native frames.
    assert profile.total(*order, *SANDWICH) > 0.9 * profile.total(*INNER), profile.describe()


def test_evals_are_named_though_freed(start):
    profile = gather(start("evals"), 200, *INNER)
    assert_in_order(profile, r"App\evals", *INNER, share=0.7)
    for kind, place, line in [("even", LINES["evals"] - 1, 1), ("odd", LINES["evals"], 2)]:
        assert {(frame.name, frame.line) for sample in profile.select(rf"App\call_{kind}", *INNER)
                for frame in sample.frames if "eval()" in frame.name} == {
                    (f"{MAIN}({place}) : eval()'d code", line)}


def test_long_and_anonymous_classes(start):
    profile = gather(start("long_names"), 100, *INNER)
    assert_in_order(profile, "class@anonymous::call", "Long" * 30 + "::run", *INNER)


@pytest.mark.parametrize("route", ["wall", "threads"])
def test_sleeping_thread(start, route):
    host = start("napping")
    query = {"seconds": 0.2} if route == "wall" else {}
    samples = wait_until(lambda: host.profile(route, **query).select(
        LOOP, MAIN, r"App\napping", "array_map", *CALLBACK, "sleep", "sleep"))
    assert line_of(samples[0], r"App\napping") == LINES["napping"]


def test_other_threads_have_no_php_frames(launch):
    script = """
        $c = FFI::cdef('void *dlsym(void *, const char *);
                        int pthread_create(long *, void *, void *, void *);');
        $thread = $c->new('long');
        $c->pthread_create(FFI::addr($thread), null, $c->dlsym(null, 'pause'), null);
        function napping() { sleep(100); }
        napping();"""
    host = launch.run(find_program("php"), "-r", script)
    profile = wait_until(lambda: (now := host.profile("threads")).select("napping")
                         and now.select("start_thread") and now)
    assert not profile.select("start_thread", where=lambda sample: sample.has("napping"))


def test_heap(start):
    host = start("allocating", "--heap", env={"USE_ZEND_ALLOC": "0"})
    samples = wait_until(lambda: host.profile("allocs").select(
        MAIN, r"App\allocating", "str_repeat"))
    assert line_of(samples[0], r"App\allocating") == LINES["allocating"]


@needs_perf_events
@pytest.mark.embedded_only("it is attached")
def test_attached(launch, php):
    for scenario, route, order in [("sandwich", "profile", SANDWICH),
                                   ("napping", "wall", (r"App\napping", *CALLBACK, "sleep"))]:
        host = launch.plain(php, "-n", WORKLOAD, scenario)
        host.wait_for_output("ready")
        profiler = attach(launch, host.pid)
        wait_until(lambda: profiler.profile(route, seconds=0.3).select(LOOP, MAIN, *order))
        host.popen.kill()


@pytest.mark.parametrize("refused, order", [("writev", SANDWICH),
                                            ("readv", ("[missing PHP frames]", LOOP))],
                         ids=["writev", "readv"])
def test_under_a_filter(launch, refused, order):
    refuser = build("refuse.c", f"-DCALL=SYS_process_vm_{refused}", "-DERROR=EPERM")
    host = launch.run(find_program("php"), "-n", WORKLOAD, "sandwich", under=[refuser],
                      flags=["--hz", 1000])
    wait_until(lambda: host.profile(seconds=0.1).select(*order))


def test_unknown_versions(launch):
    host = launch.run(build("runtimes/future_interpreters.c", "-rdynamic"), flags=["--hz", 1000])
    profile = gather(host, 50, "main")
    assert_in_order(profile, "_start", "main")
    for version in ["PHP with API 20990101", "Perl 5.98"]:
        assert any(version in comment for comment in profile.comments), profile.comments


def fetch_page(address, path):
    """One FastCGI request, whose reply is returned as it comes."""
    def record(kind, content=b""):
        return struct.pack(">BBHH2x", 1, kind, 1, len(content)) + content

    pairs = [(b"SCRIPT_FILENAME", os.fsencode(path)), (b"REQUEST_METHOD", b"GET")]
    parameters = b"".join(bytes([len(key), len(value)]) + key + value for key, value in pairs)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(address))
        connection.sendall(record(1, struct.pack(">H6x", 1)) + record(4, parameters) + record(4)
                           + record(5))
        return connection.makefile("rb").read()


@pytest.mark.always_both(php="system", opcache=0)
@pytest.mark.parametrize("opcache", [0, 1])
def test_fpm(launch, php, opcache):
    """Without opcache each request's functions are freed, and the next's get their addresses."""
    fpm = next(Path(php).resolve().parents[1].glob("sbin/php-fpm*"), None)
    if not fpm:
        pytest.skip("this PHP has no FPM")
    folder = launch.directory
    (folder / "fpm.conf").write_text(
        f"error_log = {folder}/log\n[pool]\nlisten = {folder}/socket\nuser = nobody\n"
        "group = nogroup\npm = static\npm.max_children = 2\npm.max_requests = 50\n")
    for kind in ["one", "two"]:
        (folder / f"{kind}.php").write_text(
            f"<?php\nclass Page_{kind} {{ static function work_{kind}() {{\n"
            "for ($i = 0; $i < 100000; $i++) $sum = $i % 7; return $sum; } }\n"
            f"echo 'sum ', Page_{kind}::work_{kind}(), ' ', (int) ini_get('opcache.enable');")
    host = launch.run(fpm, "--nodaemonize", "--fpm-config", folder / "fpm.conf", "-d",
                      f"opcache.enable={opcache}", "-d", "opcache.file_update_protection=0",
                      flags=["--hz", 1000])
    wait_until((folder / "socket").exists)
    for kind in ["one", "two"] * 250:
        assert b"sum 4 %d" % opcache in fetch_page(folder / "socket", folder / f"{kind}.php")
    profile = history(host)
    stacks = collections.Counter()
    for sample in profile.select(LOOP):
        stacks[tuple((frame.name, frame.filename, frame.line) for frame in sample.frames
                     if ".php" in frame.filename or "PHP" in frame.name)] += sample.value
    hottest = dict(stacks.most_common(2))
    assert set(hottest) == {((path, path, 4), (f"Page_{kind}::work_{kind}", path, 3))
                            for kind in ["one", "two"] for path in [f"{folder}/{kind}.php"]}
    assert sum(hottest.values()) > 0.9 * stacks.total(), stacks
    assert not any("one.php" in str(stack) and "two.php" in str(stack) for stack in stacks)


@pytest.mark.slow
@pytest.mark.parametrize("jit", ["off", "tracing", "function"])
def test_opcache_and_its_jit(start, jit):
    options = ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0",
               "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={jit}"]
    profile = gather(start("sandwich", options=options), 500, r"App\compare")
    assert_in_order(profile, "zend_execute", LOOP, MAIN, *SANDWICH)
    assert (profile.sampled_share("[PHP JIT code]") > 0.5) == (jit != "off"), profile.describe()


@pytest.mark.slow
def test_agrees_with_excimer(launch):
    php = find_program("php")
    if "excimer" not in run(php, "-m").stdout:
        pytest.skip("php-excimer is missing")
    host = launch.run(php, f"-dauto_prepend_file={PROGRAMS}/php/excimer.php", WORKLOAD, "mixture",
                      12, flags=["--hz", 1000])
    ours, theirs = collections.Counter(), collections.Counter()
    for sample in profile_to_the_end(host):
        ours.update(dict.fromkeys(sample.stack, sample.value))
    for stack, count in (line.rsplit(" ", 1) for line in own_lines(host.stderr)):
        theirs.update(dict.fromkeys(stack.split(";"), int(count)))
    # It calls a function `{closure}` where that was reached through one, and so sees less of it.
    through_closures = [rf"App\{name}" for name in ("throwing", "task", "compare")]
    names = [name for name, _ in theirs.most_common()
             if name.startswith("App\\") and name not in through_closures][:10]
    shares = {name: (ours[name] / ours[MAIN], theirs[name] / theirs[MAIN]) for name in names}
    print(theirs[MAIN], shares)
    for our_share, their_share in shares.values():
        # Four standard errors of the difference, at most.
        assert our_share == pytest.approx(their_share, abs=4 * (0.5 / theirs[MAIN]) ** 0.5)


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
def test_stress(launch, php):
    check_stress(launch, [php, "-n", WORKLOAD, "mixture"], r"App\mixture")


@pytest.mark.slow
@pytest.mark.timeout(STRESS_SECONDS + 300)
def test_twig(launch, php):
    if not os.path.exists("/usr/share/php/Twig"):
        pytest.skip("php-twig is missing")
    check_stress(launch, [php, "-dinclude_path=/usr/share/php", PROGRAMS / "php/templates.php"],
                 "Twig\\Environment::")
