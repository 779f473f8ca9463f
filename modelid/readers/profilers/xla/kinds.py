"""The kinds of HLO's small ops. XLA takes them apart, so they show in JAX's names and in their operands."""

import re
from typing import Any

from modelid.readers.profilers.xla.values import Mark, Origin, Value

# By the JAX primitive that an instruction came from, which ends its name.
_OF_PRIMITIVE = {
    b"erf": "gelu",
    b"erfc": "gelu",
    b"reduce_window_max": "max_pool",
    b"reduce_window_sum": "avg_pool",
    b"sin": "sinusoid",
    b"cos": "sinusoid",
    b"fft": "fft",
    b"top_k": "topk",
    b"sort": "sort",
    b"argmax": "sampling",
    b"scatter-add": "scatter",
    b"scatter_add": "scatter",
    **dict.fromkeys(
        (b"cholesky", b"triangular_solve", b"lu", b"eigh", b"eig", b"svd", b"qr", b"geqrf"), "linalg"
    ),
}
_OF_FUNCTION = {
    b"relu": "relu",
    b"leaky_relu": "leaky_relu",
    b"relu6": "hard_activation",
    b"hard_sigmoid": "hard_activation",
    b"hard_silu": "hard_activation",
    b"hard_tanh": "hard_activation",
    b"silu": "silu",
    b"softplus": "softplus",
    b"log_softmax": "cross_entropy",
    b"_resize": "upsample",
}
_FUNCTION = re.compile(rb"jit\((%s)\)" % b"|".join(_OF_FUNCTION))
_COLLECTIVES = (b"all-reduce", b"all-gather", b"reduce-scatter", b"all-to-all", b"collective-permute")
_NAMED_NORMS = (
    ("batch_norm", re.compile(rb"(?i)batch_?norm|\bbn|_bn\b")),
    ("group_norm", re.compile(rb"(?i)group_?norm")),
    ("instance_norm", re.compile(rb"(?i)instance_?norm")),
)


def kind_of(instruction: Any, operand: Value, operand_opcode: bytes) -> str | None:
    """The kind of small op, such as a norm or an activation, that an instruction completes.

    `operand` is the instruction's main one.
    """
    opcode, name = instruction.opcode, instruction.metadata.op_name
    if opcode.startswith(_COLLECTIVES):
        kind = "all_reduce" if opcode.startswith(b"all-reduce") else "collective"
        return None if opcode.endswith(b"-done") else kind
    if function := _FUNCTION.search(name):
        return _OF_FUNCTION[function[1]]
    primitive = name.rpartition(b"/")[2].partition(b"[")[0]
    if primitive in _OF_PRIMITIVE:
        return _OF_PRIMITIVE[primitive]
    if opcode in (b"rsqrt", b"sqrt"):
        return _norm(name, operand) if primitive in (b"rsqrt", b"sqrt", b"div") else None
    return _activation(opcode, operand, operand_opcode)


def _activation(opcode: bytes, operand: Value, operand_opcode: bytes) -> str | None:
    if opcode == b"tanh":
        return "gelu" if Mark.CUBED in operand.marks else "tanh"
    if opcode == b"logistic" or (opcode == b"exponential" and operand_opcode == b"negate"):
        return "sigmoid"
    if opcode == b"exponential":
        return "softmax" if Mark.CENTRED | Mark.REDUCED in operand.marks else "exp"
    if opcode == b"maximum" and operand.origin == Origin.COMPUTED and operand.tokens and not operand.scores:
        # Not every library's ReLU is a function of that name.
        return None if Mark.REDUCED in operand.marks else "relu"
    return None


def _norm(name: bytes, variance: Value) -> str | None:
    if named := next((kind for kind, pattern in _NAMED_NORMS if pattern.search(name)), None):
        return named
    if Mark.REDUCED not in variance.marks:
        is_running_variance = variance.origin >= Origin.DERIVED and len(variance.tensor.shape) == 1
        return "batch_norm" if is_running_variance and name.endswith(b"rsqrt") else None
    # Names mislead here: some libraries call their RMS norm a layer norm.
    return "layer_norm" if Mark.CENTRED in variance.marks else "rms_norm"


def marks_of(instruction: Any) -> Mark:
    """The marks that an instruction leaves on its result."""
    opcode, name = instruction.opcode, instruction.metadata.op_name
    if b"transpose(" in name:
        return Mark.BACKWARD
    if opcode == b"subtract":
        return Mark.CENTRED
    if opcode in (b"reduce", b"reduce-window") and b"reduce_window" not in name:
        return Mark.REDUCED
    return Mark.CUBED if name.endswith((b"/integer_pow", b"/pow")) else Mark.NONE
