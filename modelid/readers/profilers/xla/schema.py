"""The fields of XLA's XPlane and HLO messages that are needed, numbered as in jaxlib's descriptors.

No small package ships these classes, so they are built here. Text is declared as bytes, which need not be
valid UTF-8, and fields that are not listed are skipped.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from modelid.errors import ModelIdError

DAMAGED = "the XPlane profile is damaged; copy it again in binary mode"

# Each field is its name, its number and its type; a star marks a repeated one.
_MESSAGES = {
    "Plane": "name 2 bytes, lines 3 Line*, event_metadata 4 MetadataEntry*, stat_metadata 5 MetadataEntry*",
    "Line": "name 2 bytes, timestamp_ns 3 int64, events 4 Event*",
    "Event": "metadata_id 1 int64, offset_ps 2 int64, duration_ps 3 int64, stats 4 Stat*",
    # A line again, with its events' stats left as bytes. Few are needed, and those recur.
    "Batch": "events 4 BatchEvent*",
    "BatchEvent": "metadata_id 1 int64, offset_ps 2 int64, duration_ps 3 int64, stats 4 bytes*",
    "Stat": (
        "metadata_id 1 int64, unsigned 3 uint64, signed 4 int64, text 5 bytes, data 6 bytes, ref 7 uint64"
    ),
    "MetadataEntry": "key 1 int64, value 2 Metadata",
    "Metadata": "name 2 bytes, display_name 4 bytes, stats 5 Stat*",
    "Hlo": "module 1 Module",
    "Module": "name 1 bytes, computations 3 Computation*, entry_computation_id 6 int64",
    "Computation": "instructions 2 Instruction*, id 5 int64, root_id 6 int64",
    "Instruction": (
        "name 1 bytes, opcode 2 bytes, shape 3 Shape, metadata 7 Origin, parameter_number 9 int64, "
        "tuple_index 13 int64, convolution 16 ConvolutionAxes, custom_call_target 28 bytes, dot 30 DotAxes, "
        "id 35 int64, operand_ids 36 int64*, called_computation_ids 38 int64*, "
        "sharding 40 Sharding, backend_config 43 bytes"
    ),
    "Sharding": "tiles 3 int64*",
    "Origin": "op_name 2 bytes",
    "Shape": "element_type 2 int32, dimensions 3 int64*, tuple_shapes 4 Shape*",
    "DotAxes": "left_inner 1 int64*, right_inner 2 int64*, left_batch 3 int64*, right_batch 4 int64*",
    "ConvolutionAxes": (
        "kernel_inputs 3 int64, kernel_outputs 4 int64, kernel_spatial 6 int64*, "
        "input_batch 7 int64, input_features 8 int64, input_spatial 11 int64*"
    ),
}


def parse(message: str, data: bytes | bytearray) -> Any:
    """Decode one of the messages above, by its name."""
    try:
        return _classes()[message].FromString(bytes(data))
    except DecodeError:
        raise ModelIdError(DAMAGED) from None


def write(message: str, **fields: object) -> bytes:
    """Encode one of the messages above, by its name."""
    return bytes(_classes()[message](**fields).SerializeToString())


@cache
def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="xplane.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, number, spelled in map(str.split, fields.split(",")):
            field, kind = message.field.add(name=field_name, number=int(number)), spelled.rstrip("*")
            field.label = field.LABEL_REPEATED if spelled.endswith("*") else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _MESSAGES}
