"""Decodes pprof's wire format with Google's protobuf library.

The schema is written out here, not read from proto/, so that a mistake there cannot hide itself.
"""

import zlib

from google.protobuf import descriptor_pb2, message_factory

# Fields are numbered from 1 in this order; a star marks a repeated one.
SCHEMA = {
    "Profile": "sample_type:ValueType* sample:Sample* mapping:Mapping* location:Location* "
               "function:Function* string_table:bytes* drop_frames:int64 keep_frames:int64 "
               "time_nanos:int64 duration_nanos:int64 period_type:ValueType period:int64 "
               "comment:int64* default_sample_type:int64 doc_url:int64",
    "ValueType": "type:int64 unit:int64",
    "Sample": "location_id:uint64* value:int64* label:Label*",
    "Label": "key:int64 str:int64 num:int64 num_unit:int64",
    "Mapping": "id:uint64 memory_start:uint64 memory_limit:uint64 file_offset:uint64 "
               "filename:int64 build_id:int64 has_functions:bool has_filenames:bool "
               "has_line_numbers:bool has_inline_frames:bool",
    "Location": "id:uint64 mapping_id:uint64 address:uint64 line:Line* is_folded:bool",
    "Line": "function_id:uint64 line:int64 column:int64",
    "Function": "id:uint64 name:int64 system_name:int64 filename:int64 start_line:int64",
}


def message_classes(package, schema):
    """By name. A field may give its number, as in `name:kind:5`, and the count goes on from it."""
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package,
                                              syntax="proto3")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        number = 0
        for text in fields.split():
            name, kind, *given = text.rstrip("*").split(":")
            number = int(given[0]) if given else number + 1
            field = message.field.add(name=name, number=number)
            field.label = Field.LABEL_REPEATED if text.endswith("*") else Field.LABEL_OPTIONAL
            if kind in schema:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file])
    return {name: classes[f"{package}.{name}"] for name in schema}


ProfileMessage = message_classes("pprof", SCHEMA)["Profile"]


def decode(data):
    """Returns the message in exactly one gzip member, and its uncompressed size."""
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    plain = stream.decompress(data)
    assert stream.eof and not stream.unused_data, "not exactly one gzip member"
    return ProfileMessage.FromString(plain), len(plain)
