"""Waits for the children of a profiled program, which join their leader in their own time."""

from .process import wait_until


def await_processes(host, count):
    host.wait_for(lambda: host.metrics()["pprofd_processes"] == count, f"{count} processes")


def hand_to_child(host):
    """For a program with programs/hand_over.h. Returns the child's pid, once it has joined."""
    host.order("fork")
    await_processes(host, 2)
    return host.obeying_pid


def family_profile(host, route):
    """A cumulative profile to which every process answered in time."""
    def attempt():
        profile = host.profile(route)
        return not any("did not answer" in comment for comment in profile.comments) and profile
    return wait_until(attempt, "every process to answer")
