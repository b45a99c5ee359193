"""What `go tool pprof`, Parca, Alloy and Pyroscope require of a profile, as assertions."""

import re
import time

# Pyroscope's defaults.
SAMPLES_MAX = 16000
BYTES_MAX = 2 << 20
LOCATIONS_MAX = 1000
STRING_BYTES_MAX = 65535
LABELS_MAX = 30
LABEL_VALUE_BYTES_MAX = 2048
AGE_SECONDS_MAX = 3600
AHEAD_SECONDS_MAX = 600
SAMPLE_TYPES_MAX = 4  # Alloy's, for deltas
PAGE_BYTES = 4096

CPU_TYPES = [("samples", "count"), ("cpu", "nanoseconds")]


class Strings(list):
    """The string table. An index outside it is an error, negative ones included."""

    def __call__(self, index):
        assert 0 <= index < len(self), f"string index {index} is out of range"
        return self[index]


def check(message, size, full, asked_from=None):
    """Returns the string table. `full` waives the size limits, as `full=1` does.

    A profile is of the last hour, or of no earlier than the Unix second that was asked for.
    """
    text = Strings(entry.decode("utf-8") for entry in message.string_table)
    assert text and text[0] == "", "string 0 must be empty"
    assert all(len(entry) <= STRING_BYTES_MAX for entry in message.string_table), "long string"
    for name in ("mapping", "location", "function"):
        ids = [entry.id for entry in getattr(message, name)]
        assert ids == list(range(1, len(ids) + 1)), f"{name} ids must be 1..N in order"
    if not full:
        assert len(message.sample) <= SAMPLES_MAX, f"{len(message.sample)} samples"
        assert size <= BYTES_MAX, f"{size} bytes uncompressed"
    _check_header(message, text, asked_from)
    for mapping in message.mapping:
        _check_mapping(mapping, text)
    for function in message.function:
        _check_function(function, text)
    _check_locations(message, text)
    for sample in message.sample:
        _check_sample(sample, message)
        _check_labels(sample.label, text)
    return text


def _check_header(message, text, asked_from):
    types = [(text(entry.type), text(entry.unit)) for entry in message.sample_type]
    names = [name for name, _ in types]
    assert 1 <= len(types) <= SAMPLE_TYPES_MAX, f"sample types: {types}"
    assert all(name and unit and "-" not in name for name, unit in types), f"sample types: {types}"
    assert len(set(names)) == len(names), f"sample types: {types}"
    assert text(message.default_sample_type) in ["", *names], "unknown default sample type"
    period_type = (text(message.period_type.type), text(message.period_type.unit))
    assert all(period_type) and message.period > 0, "no period"
    assert message.duration_nanos >= 0, "negative duration"
    if "cpu" in names:
        assert types == CPU_TYPES and period_type == CPU_TYPES[1], "not Go's CPU types"
        assert message.duration_nanos > 0, "Parca takes a CPU profile for a delta by its duration"
    if {"goroutine", "threads"} & set(names):
        assert message.duration_nanos == 0, "a snapshot has no duration"
    age = time.time() - message.time_nanos / 1e9
    age_max = max(AGE_SECONDS_MAX, time.time() - asked_from if asked_from else 0)
    assert -AHEAD_SECONDS_MAX <= age <= age_max, f"time_nanos is {age:.0f} s old"
    assert re.fullmatch(r"|https?://\S+", text(message.doc_url)), "doc_url is not absolute"
    for pattern in (message.drop_frames, message.keep_frames):
        re.compile(text(pattern))
    parsed = sum(text(comment).startswith("executableInfo=") for comment in message.comment)
    assert parsed in (0, len(message.mapping)), "Parca needs one executableInfo for each mapping"


def _check_mapping(mapping, text):
    name = text(mapping.filename)
    assert mapping.has_functions, f"a client would symbolize {name} again"
    assert mapping.memory_start <= mapping.memory_limit, f"{name} ends before it starts"
    assert mapping.memory_start % PAGE_BYTES == 0, f"{name} has an unaligned start"
    assert re.fullmatch(r"([0-9a-f]{2})*", text(mapping.build_id)), f"{name} has a bad build id"


def _check_function(function, text):
    name, system_name = text(function.name), text(function.system_name)
    text(function.filename)
    assert name, "a function has no name"
    assert name != system_name or not re.search(r"::.*[(<]|[(<].*::", name), (
        f"pprof would shorten {name}, since it equals its system name")


def _check_locations(message, text):
    synthetic = {}
    for location in message.location:
        assert location.line, f"location {location.address:#x} has no line"
        for line in location.line:
            assert 1 <= line.function_id <= len(message.function), "missing function"
            assert line.line >= 0, "negative line"
        name = text(message.function[location.line[0].function_id - 1].name)
        assert location.mapping_id <= len(message.mapping), f"{name} has a missing mapping"
        if location.mapping_id:
            mapping = message.mapping[location.mapping_id - 1]
            assert mapping.memory_start <= location.address < mapping.memory_limit, (
                f"{name} at {location.address:#x} is outside {text(mapping.filename)}")
        if not location.mapping_id or name.startswith("["):
            assert synthetic.setdefault(location.address, name) == name, (
                f"Alloy would confuse {name} with {synthetic[location.address]}: same address")


def _check_sample(sample, message):
    assert len(sample.value) == len(message.sample_type), "wrong number of values"
    assert 1 <= len(sample.location_id) <= LOCATIONS_MAX, f"{len(sample.location_id)} frames"
    assert 1 <= min(sample.location_id) and max(sample.location_id) <= len(message.location), (
        "missing location")
    # Only the difference between two heap snapshots, which alone has four types, can be negative.
    is_heap_delta = len(sample.value) == 4 and message.duration_nanos > 0
    assert is_heap_delta or min(sample.value) >= 0, "negative value"


def _check_labels(labels, text):
    keys = [text(label.key) for label in labels]
    assert len(set(keys)) == len(keys) <= LABELS_MAX, f"repeated or too many labels: {keys}"
    for key, label in zip(keys, labels):
        assert key and not key.startswith("pprof::"), f"label key {key!r}"
        assert bool(label.str) != bool(label.num or text(label.num_unit)), (
            f"label {key} must be either a string or a number")
        assert len(text(label.str).encode()) <= LABEL_VALUE_BYTES_MAX, f"label {key} is too long"
