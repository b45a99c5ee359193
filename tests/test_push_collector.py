"""The real OpenTelemetry Collector, which prints what it is sent."""

import collections
import re
import time

import pytest

from harness import ROOT, free_port, run, servers
from harness.daemon import open_store, stored_profile

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

TYPES = {"profile": ["cpu", "samples"], "wall": ["wall", "samples"],
         "heap": ["inuse_space", "alloc_objects", "alloc_space", "inuse_objects"],
         "mutex": ["delay", "contentions"], "block": ["delay", "contentions"]}


def start_collector(launch):
    """With the configuration in the docs."""
    program = run(ROOT / "scripts/build-collector", timeout=1500).stdout.strip()
    address = f"127.0.0.1:{free_port()}"
    configuration = re.search("```yaml\n(.*?)```", (ROOT / "docs/push.md").read_text(), re.S)[1]
    (launch.directory / "collector.yaml").write_text(
        configuration.replace("127.0.0.1:4318", address)
        + "  telemetry: {metrics: {level: none}, logs: {sampling: {enabled: false}}}\n")
    collector = launch.plain(program, "--config", "collector.yaml",
                             "--feature-gates=service.profilesSupport", address=address)
    collector.wait_for_port()
    return collector


def read_log(text):
    """For each kind, the names of its functions, and the totals by type of each request."""
    functions, totals = collections.defaultdict(set), collections.defaultdict(list)
    for message in text.split("\tMapping #0\n")[1:]:
        kind = re.search(r"pprofd.profile: Str\((\w+)\)", message)[1]
        strings = re.search("String table:\n(.*)ResourceProfiles #0", message, re.S)[1].split("\n")
        functions[kind] |= {strings[int(index)].strip()
                            for index in re.findall(r"Name: ([1-9]\d*)", message)}
        sums = [sum(map(int, re.findall(r"Values: \[(\d+)\]", profile)))
                for profile in re.split(r"\nProfile #\d+\n", message)[1:]]
        totals[kind].append(dict(zip(TYPES.get(kind, []), sums)))
    return functions, totals


def test_collector_prints_the_functions_and_totals_of_redis(launch):
    collector = start_collector(launch)
    redis = servers.redis(launch, "--io-threads", 2, flags=[
        "--heap", "--locks", "--store", "store", "--push-otlp", collector.address,
        "--push-interval", 3])

    def has_worked_and_waited():
        """The I/O thread waits for a mutex whenever the load has stopped."""
        run("redis-benchmark", "-p", redis.port, "-P", 32, "-r", 1000000, "-n", 30000, "zadd",
            "set", "__rand_int__", "__rand_int__")
        time.sleep(1)
        return (redis.host.profile("mutex").total() > 0
                and redis.host.profile(**{"from": "-1h"}).total("zaddGenericCommand") > 2e8)
    redis.host.wait_for(has_worked_and_waited, "work and contention", timeout=120)
    servers.redis_cli(redis, "flushall", "async")
    servers.redis_cli(redis, "shutdown", "nosave")
    assert redis.host.wait() == 0 and len(redis.host.stderr.splitlines()) == 1

    functions, totals = read_log(collector.stderr)
    store = open_store(launch, "store")
    for kind, types in TYPES.items():
        stored = stored_profile(store, kind, **{"from": "-1h"})
        for type in set(types) - {"samples", "inuse_space", "inuse_objects"}:
            printed = sum(each[type] for each in totals[kind])
            assert printed == stored.total(type=type) > 0, (kind, type)
        assert functions[kind] >= stored.functions(), kind
    assert totals["heap"][-1]["inuse_space"] == stored_profile(store, "heap").total() > 0
    assert "zaddGenericCommand" in functions["profile"] & functions["heap"]
    assert "aeMain" in functions["wall"] and "bioProcessBackgroundJobs" in functions["block"]
