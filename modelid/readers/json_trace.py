"""Find the array of events in a JSON file, and hand it to the reader of its format."""

import codecs
import re

from modelid.errors import ModelIdError
from modelid.optable import OpTable
from modelid.readers import limits
from modelid.readers.stream import ByteStream

_BARE_ARRAY = re.compile(rb"\s*+\[(?=\s*+(?:[{\]]|\Z))")
# The header is searched, not parsed: profilers copy log lines into it without escaping them.
_EVENTS = re.compile(rb'"(?:(traceEvents)|nodes)"\s*+:\s*+\[')
_NODE_KEY = re.compile(rb'"(?:ctrl_deps|input_shapes|rf_id)"')
_NODE_BYTES = 16 << 10
_OVERLAP_BYTES = 256


def is_json(head: bytes) -> bool:
    head = head.removeprefix(codecs.BOM_UTF8)
    return head.lstrip().startswith(b"{") or _BARE_ARRAY.match(head) is not None


def read_json_trace(stream: ByteStream) -> OpTable:
    # Building the readers' decoders takes time that a CSV should not pay for.
    from modelid.readers.execution_trace import read_execution_trace
    from modelid.readers.kineto import read_kineto

    data = stream.read_at_least(_NODE_BYTES).removeprefix(codecs.BOM_UTF8)
    if opening := _BARE_ARRAY.match(data):
        stream.put_back(data[opening.end() :])
        return read_kineto(stream)
    searched = 0
    while searched <= limits.HEADER_BYTES:
        for opening in _EVENTS.finditer(data):
            first_node = data[opening.end() : opening.end() + _NODE_BYTES] + stream.peek(_NODE_BYTES)
            if opening[1] or _NODE_KEY.search(first_node, 0, _NODE_BYTES):
                stream.put_back(data[opening.end() :])
                return read_kineto(stream) if opening[1] else read_execution_trace(stream)
        chunk = stream.read_at_least(1)
        if not chunk:
            raise ModelIdError('JSON, but not a profiler trace: it has no "traceEvents"')
        searched += len(chunk)
        data = data[-_OVERLAP_BYTES:] + chunk
    raise limits.exceeded('the JSON before any "traceEvents"', limits.HEADER_BYTES)
