"""Size a model from the headers of its GGUF files."""

import math
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from modelid.errors import ModelIdError
from modelid.research.sizing.config import Config
from modelid.research.sizing.network import LayerCache, Network, Params
from modelid.research.sources.repository import Repository

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_FIRST_READ = 1 << 18
_MAX_HEADER = 64 << 20  # the largest vocabularies take about 15 MiB
_PARALLEL_READS = 8


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    tensors: dict[str, int]


class _Cursor:
    """Reads forward through a file, fetching twice as much each time that it runs out."""

    def __init__(self, repository: Repository, path: str) -> None:
        self._repository, self._path = repository, path
        self._content = bytearray()
        self._position = 0

    def take(self, length: int) -> bytearray:
        start, self._position = self._position, self._position + length
        if self._position > _MAX_HEADER:
            raise ModelIdError("its header is damaged")
        if self._position > (have := len(self._content)):
            self._content += self._repository.read(
                self._path, have, max(self._position - have, have, _FIRST_READ)
            )
        if self._position > len(self._content):
            raise ModelIdError("its header is cut short")
        return self._content[start : self._position]

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def value(self, kind: int) -> Any:
        if kind in _SCALARS:
            return self.number(_SCALARS[kind])
        if kind == _STRING:
            return self.take(self.number("Q")).decode(errors="replace")
        if kind == _ARRAY and (item := self.number("I")) != _ARRAY:
            return [self.value(item) for _ in range(self.number("Q"))]
        raise ModelIdError("its header is damaged")


def read_header(repository: Repository, paths: tuple[str, ...]) -> Header:
    """The first shard's metadata, and the tensors of all shards: each lists only its own."""
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        shards = list(pool.map(lambda path: _read_shard(_Cursor(repository, path)), paths))
    return Header(
        shards[0].metadata, {name: size for shard in shards for name, size in shard.tensors.items()}
    )


def _read_shard(cursor: _Cursor) -> Header:
    if cursor.take(4) != b"GGUF" or cursor.number("I") not in (2, 3):
        raise ModelIdError("it is not a GGUF file of version 2 or 3")
    tensor_count, key_count = cursor.number("Q"), cursor.number("Q")
    metadata = {cursor.value(_STRING): cursor.value(cursor.number("I")) for _ in range(key_count)}
    tensors = {}
    for _ in range(tensor_count):
        name, rank = cursor.value(_STRING), cursor.number("I")
        if rank > 8:
            raise ModelIdError("its header is damaged")
        tensors[name] = math.prod([cursor.number("Q") for _ in range(rank)])
        cursor.take(12)  # its type and offset
    return Header(metadata, tensors)


def size_network(header: Header) -> Network:
    prefix = f"{header.metadata.get('general.architecture')}."
    sizes = Config({key.removeprefix(prefix): value for key, value in header.metadata.items()})
    layers, hidden = sizes.depth("block_count"), sizes.size("embedding_length")
    heads = max([1, *sizes.sizes("attention.head_count")])
    kv_heads = sizes.sizes("attention.head_count_kv") or sizes.sizes("attention.head_count") or [0]
    key_dim = sizes.size("attention.key_length", hidden // heads)
    widths = [
        kv_heads[n % len(kv_heads)] * (key_dim + sizes.size("attention.value_length", key_dim))
        for n in range(layers)
    ]
    if latent := sizes.size("attention.kv_lora_rank", 0):
        widths = [latent + sizes.size("rope.dimension_count", 0) for width in widths if width]
    widths = widths[:: sizes.size("full_attention_interval", 1)]
    cache = tuple(LayerCache(width) for width in widths if width)

    total = sum(header.tensors.values())
    routed = sum(size for name, size in header.tensors.items() if "_exps" in name)
    experts, chosen = sizes.size("expert_count", 0), sizes.size("expert_used_count", 1)
    table = header.tensors.get("token_embd.weight", 0)
    looked_up = table if "output.weight" in header.tensors else 0
    is_sparse = bool(routed) and chosen < experts
    return Network(
        Params(feed_forward=total - routed, experts=routed),
        active_params=total - routed * (experts - chosen) // experts - looked_up if is_sparse else None,
        layers=layers,
        hidden=hidden,
        ffn=max([0, *sizes.sizes("feed_forward_length")]) or 4 * hidden,
        vocab=table // hidden,
        kv_heads=1 if latent else max(1, *kv_heads),
        cache=cache,
        state=(layers - len(cache)) * sizes.size("ssm.inner_size", 0) * sizes.size("ssm.state_size", 0),
        max_context=sizes.size("context_length", 0) or None,
        features=(f"mixture of experts ({chosen} of {experts} per token)",) if is_sparse else (),
    )
