"""The publisher, the model and the quantisation in a name, however a server spells it."""

import re
from typing import NamedTuple

_QUANTIZATION = re.compile(
    r"[-_.:@ ]((?:ud-)?(?:i?q\d(?:_[a-z0-9]{1,3}){1,3}|q\d)|b?f(?:p)?16|f(?:p)?32|fp8|(?:nv|mx)fp4"
    r"|int[48]|[48]-?bit|awq|gptq)(?![a-z0-9])"
)


class ModelName(NamedTuple):
    """The parts of a model's name, in lower case. `model` has dashes between its words."""

    publisher: str
    model: str
    quantization: str
    # A revision, or the folder of a local checkpoint, whose own name may be just `final`.
    version: str = ""
    # How BFCL offered the tools: `fc` (function calling) or `prompt`.
    mode: str = ""


def parse_name(model_id: str) -> ModelName:
    """Split a name such as `acme/Chat-8B-Q4_K_M.gguf` into `acme`, `chat-8b` and `q4_k_m`."""
    *folders, name = re.split(r"[/\\]", model_id.lower())
    name = re.sub(r"[-.]gguf(?![a-z0-9])|:latest$", "", name)
    formats = _QUANTIZATION.findall(name)
    model = re.sub(r"[-_: ]+", "-", _QUANTIZATION.sub("", name))
    return ModelName(folders[-1] if folders else "", model, "-".join(formats))


def parse_checkpoint(location: str) -> ModelName:
    """Like `parse_name`, but a path keeps its whole folder, so that two runs' checkpoints stay apart."""
    location = location.rstrip("/\\")
    folder = re.sub(r"[^/\\]*$", "", location)
    is_path = folder.startswith((".", "~", "/")) or len(re.findall(r"[/\\]", folder)) > 1
    return parse_name(location)._replace(version=folder.lower() if is_path else "")


def bare_name(model_id: str) -> str:
    """The name without publisher, case, punctuation or file type, in which servers differ."""
    return re.sub(r"\.gguf$|:latest$|[-_: ]", "", re.split(r"[/\\]", model_id.lower())[-1])
