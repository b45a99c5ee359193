"""The decoder agrees with Go's, and the rules that every profile is checked against can fail."""

import gzip
import time
import zlib

import pytest

from harness import Profile, go_pprof
from harness.wire import ProfileMessage

STRINGS = ["", "samples", "count", "cpu", "nanoseconds", "/bin/app", "ab12", "main", "inlined",
           "thread", "pprof::base", "a", "std::vector<int>::size()"]
index = STRINGS.index


def sound_message():
    cpu = {"type": index("cpu"), "unit": index("nanoseconds")}
    return ProfileMessage(
        string_table=[text.encode() for text in STRINGS],
        sample_type=[{"type": index("samples"), "unit": index("count")}, cpu],
        period_type=cpu, period=10**7, time_nanos=time.time_ns(), duration_nanos=10**9,
        mapping=[{"id": 1, "memory_start": 0x1000, "memory_limit": 0x2000, "has_functions": True,
                  "filename": index("/bin/app"), "build_id": index("ab12")}],
        function=[{"id": 1, "name": index("main")}, {"id": 2, "name": index("inlined")}],
        location=[{"id": 1, "mapping_id": 1, "address": 0x1100,
                   "line": [{"function_id": 2}, {"function_id": 1}]}],
        sample=[{"location_id": [1], "value": [3, 3 * 10**7],
                 "label": [{"key": index("thread"), "str": index("main")}]}])


def test_go_reads_what_the_decoder_reads(tmp_path):
    (tmp_path / "ours").write_bytes(gzip.compress(sound_message().SerializeToString()))
    assert "30ms" in go_pprof("-top", tmp_path / "ours").stdout
    go_pprof("-proto", "-output", tmp_path / "go", tmp_path / "ours")
    profile = Profile((tmp_path / "go").read_bytes())
    assert profile.stacks(thread="main") == {("main", "inlined"): 3 * 10**7}


FAULTS = {
    "string 0": lambda m: m.string_table.__setitem__(0, b"x"),
    "utf-8": lambda m: m.string_table.append(b"\xff"),
    "out of range": lambda m: setattr(m.function[0], "name", -1),
    "1..N": lambda m: m.function.add(id=4, name=index("main")),
    "sample types": lambda m: m.ClearField("sample_type"),
    "number of values": lambda m: m.sample[0].value.append(1),
    "negative value": lambda m: m.sample[0].value.__setitem__(0, -1),
    "missing location": lambda m: m.sample[0].location_id.append(2),
    "missing function": lambda m: m.location[0].line.add(),
    "no line": lambda m: m.location[0].ClearField("line"),
    "outside": lambda m: setattr(m.location[0], "address", 0x2000),
    "symbolize": lambda m: m.mapping[0].ClearField("has_functions"),
    "build id": lambda m: setattr(m.mapping[0], "build_id", index("a")),
    "shorten": lambda m: m.function.add(id=3, name=len(STRINGS) - 1, system_name=len(STRINGS) - 1),
    "same address": lambda m: [m.location.add(id=id + 1, line=[{"function_id": id}])
                               for id in (1, 2)],
    "label key": lambda m: m.sample[0].label.add(key=index("pprof::base"), num=1),
    "repeated": lambda m: m.sample[0].label.add(key=index("thread"), num=1),
    "either": lambda m: m.sample[0].label.add(key=index("a")),
    "old": lambda m: setattr(m, "time_nanos", 1),
    "1001 frames": lambda m: m.sample[0].location_id.extend([1] * 1000),
    "16001 samples": lambda m: m.sample.extend([m.sample[0]] * 16000),
    "uncompressed": lambda m: m.string_table.extend([b"x" * 60000] * 40),
}


def test_each_fault_is_caught():
    for complaint, spoil in FAULTS.items():
        message = sound_message()
        spoil(message)
        with pytest.raises((AssertionError, UnicodeError), match=complaint):
            Profile(gzip.compress(message.SerializeToString()))


def test_only_one_gzip_member_is_accepted():
    plain = sound_message().SerializeToString()
    for data in (zlib.compress(plain), gzip.compress(plain) * 2, gzip.compress(plain * 2)):
        with pytest.raises((AssertionError, zlib.error)):
            Profile(data)
