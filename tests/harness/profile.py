"""A decoded, checked profile, and the questions that tests ask of one."""

import collections
from dataclasses import dataclass

from . import rules, wire

Mapping = collections.namedtuple("Mapping", "filename build_id start limit file_offset")
Frame = collections.namedtuple("Frame", "name system_name filename line inlined address mapping")


@dataclass
class Sample:
    frames: tuple  # of Frame, root first, with inlined functions spelled out
    stack: tuple  # their names
    values: dict  # by sample type
    value: int  # of the default type: nanoseconds in a CPU profile
    labels: dict

    def has(self, *names):
        """Whether these functions are on the stack in this order, callers first."""
        rest = iter(self.stack)
        return all(name in rest for name in names)

    @property
    def whole(self):
        """Whether it was sampled, reaches its thread's root and lacks no runtime's frames."""
        gaps = ("[unwind failed", "[truncated]", "[lost]", "[unsampled]", "[missing ")
        return not any(name.startswith(gaps) for name in self.stack)


class Profile:
    """Gzipped pprof bytes. Making one asserts that every client would accept them."""

    def __init__(self, data, full=False, asked_from=None):
        self.data = data
        self.message, self.size = wire.decode(data)
        text = self.strings = rules.check(self.message, self.size, full, asked_from)
        self.types = [(text(entry.type), text(entry.unit)) for entry in self.message.sample_type]
        self.default_type = text(self.message.default_sample_type) or self.types[-1][0]
        self.comments = [text(comment) for comment in self.message.comment]
        self.hurried = any("Time ran out" in comment for comment in self.comments)
        self.period = self.message.period
        self.start_seconds = self.message.time_nanos / 1e9
        self.duration_seconds = self.message.duration_nanos / 1e9
        self.mappings = [Mapping(text(entry.filename), text(entry.build_id), entry.memory_start,
                                 entry.memory_limit, entry.file_offset)
                         for entry in self.message.mapping]
        locations = [self._frames(location) for location in self.message.location]
        self.samples = [self._sample(sample, locations) for sample in self.message.sample]

    def _frames(self, location):
        text = self.strings
        mapping = self.mappings[location.mapping_id - 1] if location.mapping_id else None
        frames = []
        for line in reversed(location.line):
            function = self.message.function[line.function_id - 1]
            frames.append(Frame(text(function.name), text(function.system_name),
                                text(function.filename), line.line, bool(frames),
                                location.address, mapping))
        return frames

    def _sample(self, sample, locations):
        text = self.strings
        frames = tuple(frame for id in reversed(sample.location_id) for frame in locations[id - 1])
        values = {name: value for (name, _), value in zip(self.types, sample.value)}
        labels = {text(label.key): text(label.str) or label.num for label in sample.label}
        return Sample(frames, tuple(frame.name for frame in frames), values,
                      values[self.default_type], labels)

    def select(self, *names, where=None, **labels):
        """The samples that have these functions in order, these labels, and satisfy `where`."""
        return [sample for sample in self.samples
                if sample.has(*names) and labels.items() <= sample.labels.items()
                and (where is None or where(sample))]

    def total(self, *names, type=None, **conditions):
        """The sum over `select`, of the default sample type or of `type`."""
        return sum(sample.values[type or self.default_type]
                   for sample in self.select(*names, **conditions))

    def share(self, *names, type=None, **conditions):
        """`total` as a fraction of the whole profile."""
        assert self.total(type=type), "the profile is empty"
        return self.total(*names, type=type, **conditions) / self.total(type=type)

    def sampled_share(self, *names, **conditions):
        """The same, of the samples alone. Above the tick, system time is no sample."""
        sampled = self.total() - self.total("[unsampled]")
        assert sampled, "the profile has no samples"
        return self.total(*names, **conditions) / sampled

    def whole_share(self):
        """The fraction of samples that are whole."""
        return self.sampled_share(where=lambda sample: sample.whole)

    def stacks(self, *names, **conditions):
        """The weight of each distinct stack of names in `select`."""
        weights = collections.Counter()
        for sample in self.select(*names, **conditions):
            weights[sample.stack] += sample.value
        return weights

    def functions(self):
        return {name for sample in self.samples for name in sample.stack}

    def label_values(self, key):
        return {sample.labels[key] for sample in self.samples if key in sample.labels}

    def describe(self, *names, **conditions):
        """The heaviest stacks, for the message of a failed assertion."""
        heaviest = self.stacks(*names, **conditions).most_common(15)
        return "\n".join([f"total {self.total()}", *self.comments,
                          *(f"{value:>12} {';'.join(stack)[:600]}" for stack, value in heaviest)])

    def __repr__(self):
        return f"<Profile of {len(self.samples)} samples>"
