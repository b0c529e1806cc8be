"""Protobuf classes from a compact table, so that tests need neither protoc nor berth's own .proto
files: a wrong field number in those cannot cancel itself out.

    pb = define("example", '''
        Empty:
        Device: 1 id string, 2 tags []string, 3 labels map, 4 parts map<Device>,
            5 size int64 optional, 6 left Empty oneof:side, 7 right Empty oneof:side
    ''')
    pb.Device(id="a", parts={"b": pb.Device()}, left={})

A bare `map` is from string to string. Write an enum as int32, which is the same on the wire.
"""

import re
import textwrap
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto


def add_field(message, number, name, kind, label=Field.LABEL_OPTIONAL):
    field = message.field.add(name=name, number=int(number), label=label)
    if kind.islower():
        field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = Field.TYPE_MESSAGE, kind
    return field


def add_map(message, number, name, value_kind):
    camel = "".join(word[0].upper() + word[1:] for word in name.split("_"))
    entry = message.nested_type.add(name=f"{camel}Entry")
    entry.options.map_entry = True
    add_field(entry, 1, "key", "string")
    add_field(entry, 2, "value", value_kind)
    add_field(message, number, name, entry.name, Field.LABEL_REPEATED)


def join_oneof(message, field, group):
    if group not in [oneof.name for oneof in message.oneof_decl]:
        message.oneof_decl.add(name=group)
    field.oneof_index = [oneof.name for oneof in message.oneof_decl].index(group)


def declare(message, number, name, kind, presence=None):
    if match := re.fullmatch(r"map(?:<(\w+)>)?", kind):
        add_map(message, number, name, match[1] or "string")
    elif kind.startswith("[]"):
        add_field(message, number, name, kind[2:], Field.LABEL_REPEATED)
    else:
        field = add_field(message, number, name, kind)
        if presence:
            group = f"has_{name}" if presence == "optional" else presence.removeprefix("oneof:")
            join_oneof(message, field, group)


def define(package, table):
    """Returns an object with one class for each message of the table."""
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    for row in re.split(r"\n(?=\S)", textwrap.dedent(table).strip()):
        name, fields = row.split(":", 1)
        message = file.message_type.add(name=name)
        for field in filter(str.strip, fields.split(",")):
            declare(message, *field.split())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    factory = message_factory.MessageFactory(pool)
    return SimpleNamespace(**{
        message.name: factory.GetPrototype(pool.FindMessageTypeByName(f"{package}.{message.name}"))
        for message in file.message_type})
