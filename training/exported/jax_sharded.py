"""`python -m training.exported.jax_sharded`: record the tests' models that four CPU devices share out."""

import gzip
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from modelid.support.files import write_atomically
from training.exported.fixtures import RECORDED, without_machine

_HIDDEN, _FFN, _VOCABULARY, _BLOCKS, _HEADS = 256, 896, 8000, 3, 8
_WHOLE, _ROWS, _COLUMNS = PartitionSpec(), PartitionSpec("x"), PartitionSpec(None, "x")
# How the table, the head, the matrices that read the stream, those that write it and the batch are split.
_LAYOUTS = {
    "fully-sharded": (_ROWS, _ROWS, _ROWS, _ROWS, _ROWS),
    "tensor-parallel": (_ROWS, _COLUMNS, _COLUMNS, _ROWS, _WHOLE),
    "tensor-parallel-blocks": (_WHOLE, _WHOLE, _COLUMNS, _ROWS, _WHOLE),
    "tensor-parallel-without-attention": (_WHOLE, _WHOLE, _COLUMNS, _ROWS, _WHOLE),
}


def _norm(x: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def _decoder(params: Any, ids: Any) -> Any:
    x = params["table"][ids]
    for block in params["blocks"]:
        if "q" in block:
            q, k, v = ((_norm(x) @ block[name]).reshape(*ids.shape, _HEADS, -1) for name in "qkv")
            scores = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k))
            x = x + jnp.einsum("bhqk,bkhd->bqhd", scores, v).reshape(x.shape) @ block["out"]
        x = x + jax.nn.gelu(_norm(x) @ block["up"]) @ block["down"]
    return _norm(x) @ params["head"]


def _record(name: str, mesh: Mesh) -> bytes:
    table, head, reading, writing, batch = (NamedSharding(mesh, spec) for spec in _LAYOUTS[name])
    shapes = {"up": ((_HIDDEN, _FFN), reading), "down": ((_FFN, _HIDDEN), writing)}
    if "without-attention" not in name:
        square = (_HIDDEN, _HIDDEN)
        shapes |= {**dict.fromkeys("qkv", (square, reading)), "out": (square, writing)}
    params = {
        "table": jnp.ones((_VOCABULARY, _HIDDEN), device=table),
        "head": jnp.ones((_HIDDEN, _VOCABULARY), device=head),
        "blocks": [
            {key: jnp.ones(shape, device=split) for key, (shape, split) in shapes.items()}
            for _ in range(_BLOCKS)
        ],
    }
    step, ids = jax.jit(_decoder), jnp.zeros((8, 24), int, device=batch)
    jax.block_until_ready(step(params, ids))
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            jax.block_until_ready(step(params, ids))
        return without_machine(next(Path(folder).rglob("*.xplane.pb")).read_bytes())


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 4)
    mesh = Mesh(jax.devices(), ("x",))
    for name in _LAYOUTS:
        write_atomically(RECORDED / f"{name}.xplane.pb.gz", gzip.compress(_record(name, mesh), mtime=0))


if __name__ == "__main__":
    main()
