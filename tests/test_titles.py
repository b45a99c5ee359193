"""Processes that set their titles are told apart by a label with few values."""

import pytest

from harness import build, wait_until

pytestmark = pytest.mark.both_placements

LABEL = "process_title"
TITLES = ["db: 15/main: alice shop", "db: 15/main: alice shop", "web: worker process",
          "web: master process", 'odd title="<b>"']


def start(launch):
    return launch.run(build("titled.c"), "an argument that leaves room for the longest title")


@pytest.mark.always_both
def test_label_says_what_sort_of_process_it_is(launch):
    host = start(launch)
    workers = [host.order(f"worker {number}") for number in range(len(TITLES))]
    cpu, threads = host.profile(**{"from": "-10m"}), host.profile("threads")
    for pid, title in zip(workers, TITLES):
        assert cpu.total("worker", pid=pid, **{LABEL: title}) > 0, cpu.label_values(LABEL)
    assert cpu.label_values(LABEL) == threads.label_values(LABEL) == set(TITLES)
    assert not any(LABEL in sample.labels for sample in threads.select(pid=host.pid))


def test_values_are_bounded(launch):
    host = start(launch)
    for number in range(100, 170):
        host.order(f"worker {number}")

    def titles():
        return host.profile("threads", full=1).label_values(LABEL)

    wait_until(lambda: "[other]" in titles(), "the titles")
    assert len(titles()) == 65
