"""Decodes OTLP's ProfilesData, and asserts what its specification and profcheck require."""

import re
from dataclasses import dataclass

from .profile import Frame, Mapping, Profile, Sample
from .wire import message_classes

MESSAGES = message_classes("otlp", {
    "ProfilesData": "resource_profiles:ResourceProfiles* dictionary:Dictionary",
    "ResourceProfiles": "resource:Resource scope_profiles:ScopeProfiles*",
    "Resource": "attributes:KeyValue*",
    "ScopeProfiles": "scope:Scope profiles:Profile*",
    "Scope": "name:string version:string attributes:KeyValue*",
    "Profile": "sample_type:ValueType samples:Sample* time_unix_nano:fixed64 duration_nano:uint64 "
               "period_type:ValueType period:int64 profile_id:bytes attribute_indices:int32:11*",
    "Sample": "stack_index:int32 attribute_indices:int32* link_index:int32 values:int64* "
              "timestamps_unix_nano:fixed64*",
    "Dictionary": "mapping_table:Mapping* location_table:Location* function_table:Function* "
                  "link_table:Link* string_table:string* attribute_table:Attribute* "
                  "stack_table:Stack*",
    "Mapping": "memory_start:uint64 memory_limit:uint64 file_offset:uint64 "
               "filename_strindex:int32 attribute_indices:int32*",
    "Location": "mapping_index:int32 address:uint64 lines:Line* attribute_indices:int32*",
    "Line": "function_index:int32 line:int64 column:int64",
    "Function": "name_strindex:int32 system_name_strindex:int32 filename_strindex:int32 "
                "start_line:int64",
    "Stack": "location_indices:int32*",
    "Link": "trace_id:bytes span_id:bytes",
    "ValueType": "type_strindex:int32 unit_strindex:int32",
    "Attribute": "key_strindex:int32 value:AnyValue unit_strindex:int32",
    "KeyValue": "key:string value:AnyValue",
    "AnyValue": "text:string integer:int64:3 array:ArrayValue:5",
    "ArrayValue": "values:AnyValue*",
    "Response": "partial_success:PartialSuccess",
    "PartialSuccess": "rejected_profiles:int64 error_message:string",
    "Status": "code:int32 message:string",
})


@dataclass
class LinkedSample(Sample):
    link: tuple = None  # the trace's and the span's ids, in hexadecimal


class _Table:
    def __init__(self, name, rows):
        self.name, self.rows, self.used = name, rows, {0}
        packed = [row if isinstance(row, str) else row.SerializeToString() for row in rows]
        assert packed and not packed[0], f"{name} must start with an empty row"
        assert len(set(packed)) == len(packed), f"{name} has a row twice"

    def __call__(self, index):
        assert 0 <= index < len(self.rows), f"{self.name} has no row {index}"
        self.used.add(index)
        return self.rows[index]


def _value(message):
    if message.HasField("array"):
        return [_value(each) for each in message.array.values]
    return message.text or message.integer


def _distinct(pairs):
    assert len(dict(pairs)) == len(pairs) and all(key for key, _ in pairs), f"keys: {pairs}"
    return dict(pairs)


class OtlpProfile(Profile):
    """It answers a Profile's questions. Each sample has a value of one type, and 0 of the rest."""

    def __init__(self, data):
        self.data = data
        message = MESSAGES["ProfilesData"].FromString(data)
        self._tables = {field.name.removesuffix("_table"):
                        _Table(field.name, getattr(message.dictionary, field.name))
                        for field in message.dictionary.DESCRIPTOR.fields}
        self._stacks = {}
        (resource,) = message.resource_profiles
        (scope,) = resource.scope_profiles
        self.resource, self.scope = (
            _distinct([(each.key, _value(each.value)) for each in owner.attributes])
            for owner in (resource.resource, scope.scope))
        self.name = self.scope["pprofd.profile"]
        self.types = [self._type(profile.sample_type) for profile in scope.profiles]
        self.default_type = self.types[0][0]
        self.ids = [profile.profile_id for profile in scope.profiles if profile.profile_id]
        assert all(len(id) == 16 for id in self.ids) and len(set(self.ids)) == len(self.ids)
        (header,) = {(each.time_unix_nano / 1e9, each.duration_nano / 1e9, each.period,
                      self._type(each.period_type)) for each in scope.profiles}
        self.start_seconds, self.duration_seconds, self.period, self.period_type = header
        attributes = self._attributes(scope.profiles[0])
        self.comments = attributes.get("pprof.profile.comment", [])
        self.samples = [self._linked_sample(sample, name)
                        for profile, (name, _) in zip(scope.profiles, self.types)
                        for sample in profile.samples]
        for table in self._tables.values():
            assert len(table.used) == len(table.rows), f"{table.name} has an unused row"

    def _type(self, message):
        text = self._tables["string"]
        return text(message.type_strindex), text(message.unit_strindex)

    def _attributes(self, owner):
        rows = map(self._tables["attribute"], owner.attribute_indices)
        return _distinct([(self._tables["string"](row.key_strindex), _value(row.value))
                          for row in rows])

    def _location(self, location):
        text, mapping = self._tables["string"], None
        if location.mapping_index:
            row = self._tables["mapping"](location.mapping_index)
            build_id = self._attributes(row)["process.executable.build_id.gnu"]
            assert re.fullmatch("([0-9a-f]{2})+", build_id)
            assert row.memory_start <= location.address < row.memory_limit
            mapping = Mapping(text(row.filename_strindex), build_id, row.memory_start,
                              row.memory_limit, row.file_offset)
        assert location.lines
        for depth, line in enumerate(reversed(location.lines)):
            function = self._tables["function"](line.function_index)
            assert text(function.name_strindex)
            yield Frame(text(function.name_strindex), text(function.system_name_strindex),
                        text(function.filename_strindex), line.line, depth > 0, location.address,
                        mapping)

    def _linked_sample(self, sample, type):
        if sample.stack_index not in self._stacks:
            indices = self._tables["stack"](sample.stack_index).location_indices
            self._stacks[sample.stack_index] = tuple(
                frame for index in reversed(indices)
                for frame in self._location(self._tables["location"](index)))
        frames, link = self._stacks[sample.stack_index], None
        if sample.link_index:
            row = self._tables["link"](sample.link_index)
            assert (len(row.trace_id), len(row.span_id)) == (16, 8)
            link = row.trace_id.hex(), row.span_id.hex()
        (value,) = sample.values
        assert frames and value and not sample.timestamps_unix_nano
        values = {name: value if name == type else 0 for name, _ in self.types}
        return LinkedSample(frames, tuple(frame.name for frame in frames), values,
                            values[self.default_type], self._attributes(sample), link)


def fetch(endpoint, route="profile", **query):
    response = endpoint.get(route, format="otlp", **query)
    assert response.status == 200, response.body
    assert response.headers["Content-Type"] == "application/x-protobuf"
    return OtlpProfile(response.body)
