"""Record trace.json.gz again: python examples/record.py (needs torch and transformers).

It is SmolLM2-135M-Instruct writing two tokens on a CPU. Without stacks, nothing in the trace names the model.
"""

import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch.profiler import profile
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
prompt = AutoTokenizer.from_pretrained(MODEL)("The slowest kernel in this trace is", return_tensors="pt")
with profile(record_shapes=True) as profiler:
    model.generate(**prompt, max_new_tokens=2)

with tempfile.TemporaryDirectory() as scratch:
    profiler.export_chrome_trace(f"{scratch}/trace.json")
    trace = json.loads(Path(scratch, "trace.json").read_text())
# These two name the machine that recorded the trace.
trace = {key: value for key, value in trace.items() if key not in ("host_name", "traceName")}
Path(__file__).with_name("trace.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode(), mtime=0))
