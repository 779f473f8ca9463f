"""Write the Python file that builds a config's model with random weights, and profiles a workload.

The config and the workload hold only numbers and modelid's own words, so no text of a trace becomes code.
"""

from pprint import pformat
from textwrap import indent

from modelid.catalog.configs.buildable import Values, task_of
from modelid.rebuild.workload import ScriptWorkload

OPENING = '"""Builds a model with random weights and profiles it. Written by `modelid config`.'
_TOKENS = "torch.randint(3, config.vocab_size, (BATCH, {}))"
_GENERATING = ("CausalLM", "Seq2SeqLM", "SpeechSeq2Seq")
_LABELS = {
    **dict.fromkeys(["CausalLM", "MaskedLM"], 'inputs["input_ids"]'),
    **dict.fromkeys(["Seq2SeqLM", "SpeechSeq2Seq"], 'inputs["decoder_input_ids"]'),
    **dict.fromkeys(
        ["SequenceClassification", "ImageClassification"], "torch.zeros(BATCH, dtype=torch.long)"
    ),
    "TokenClassification": 'torch.zeros_like(inputs["input_ids"])',
}
_SCRIPT = '''\
{opening}

Usage: python THIS_FILE [TRACE [DEVICE]]
On the device `meta` the weights take no memory, but a model cannot generate.
"""

import sys

import torch
import transformers

TRACE = sys.argv[1] if len(sys.argv) > 1 else "rebuilt-trace.json.gz"
DEVICE = sys.argv[2] if len(sys.argv) > 2 else "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.{dtype}
{constants}
CONFIG = {config}

config = transformers.AutoConfig.for_model(**CONFIG)
with torch.device(DEVICE):
    model = transformers.{auto}.from_config(config, dtype=DTYPE{attention})
{inputs}
{setup}


def run():
{run}


run()  # to warm up
with torch.profiler.profile(record_shapes=True) as profiler:
    for _ in range(CALLS):
        run()
    if DEVICE.startswith("cuda"):
        torch.cuda.synchronize()
profiler.export_chrome_trace(TRACE)
print("wrote", TRACE)
'''
_TRAINING = "{loss}.backward()\noptimizer.step()\noptimizer.zero_grad()"
_FORWARD = "with torch.no_grad():\n    model(**inputs)"
_GENERATION = (
    "model.generate(**inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, do_sample=False)"
)
_PLAIN_GENERATE = "transformers.GenerationMixin.generate(model, "


def write_script(config: Values, workload: ScriptWorkload) -> str:
    """The text of the script that builds this config's model and profiles this workload."""
    task, load = task_of(config["architectures"][0]), workload.load
    constants = {"BATCH": load.batch} | ({} if "patch_size" in config else {"LENGTH": load.length})
    constants["CALLS"] = load.calls
    inputs, setup, run = _inputs(config, workload), "model.eval()", _FORWARD
    if load.new_tokens and task in _GENERATING:
        constants["NEW_TOKENS"], run = load.new_tokens, _GENERATION
        # Whisper's own method wants a tokenizer's ids, and may decode several times.
        run = run.replace("model.generate(", _PLAIN_GENERATE) if "num_mel_bins" in config else run
        inputs = inputs[:1]
    elif workload.optimizer:
        setup = f"model.train()\noptimizer = torch.optim.{workload.optimizer}(model.parameters(), lr=1e-5)"
        inputs += [f'inputs["labels"] = {_LABELS[task]}'] if task else []
        run = _TRAINING.format(loss="model(**inputs).loss" if task else "model(**inputs)[0].mean()")
    return _SCRIPT.format(
        opening=OPENING,
        dtype=workload.dtype,
        constants="\n".join(f"{name} = {number:d}" for name, number in constants.items()),
        config=_literal(config),
        auto=f"AutoModelFor{task}" if task else "AutoModel",
        # Not every type has the other backend, which is the default of those that do.
        attention=', attn_implementation="eager"' if workload.is_eager else "",
        inputs=indent("\n".join(inputs), "    "),
        setup=setup,
        run=indent(run, "    "),
    )


def _inputs(config: Values, workload: ScriptWorkload) -> list[str]:
    if "patch_size" in config:
        height, width = workload.image
        shape = f"BATCH, config.num_channels, {height:d}, {width:d}"
        is_resized = config["image_size"] not in (height, [height, width])
        resizing = ['inputs["interpolate_pos_encoding"] = True'] * is_resized
        return [f'inputs = {{"pixel_values": torch.randn({shape}, dtype=DTYPE)}}', *resizing]
    tokens = _TOKENS.format("LENGTH")
    if "num_mel_bins" in config:
        shape = f"BATCH, config.num_mel_bins, {2 * config['max_source_positions']:d}"
        encoded = f'"input_features": torch.randn({shape}, dtype=DTYPE)'
    elif "decoder_layers" in config or "num_decoder_layers" in config:
        encoded = f'"input_ids": {_TOKENS.format(f"{workload.load.encoded:d}")}'
    else:
        return [f'inputs = {{"input_ids": {tokens}}}']
    return [f"inputs = {{{encoded}}}", f'inputs["decoder_input_ids"] = {tokens}']


def _literal(config: Values) -> str:
    """One key a line, with long lists wrapped."""
    items = (f"{key!r}: {pformat(value, width=100, compact=True)}," for key, value in config.items())
    lines = indent("\n".join(items), "    ").replace("'", '"')
    return f"{{\n{lines}\n}}"
