"""Two processes that share a file find what one does."""

import gzip
import json
import lzma
import os
import subprocess
import sys

import pytest

from modelid.readers import read
from modelid.readers.two_cores import shares
from tests.readers.samples import event, everything, in_sequence, model_events, op, summary_csv, trace, write

SCALARS = [event("cpu_op", "x::y", args={"Input Dims": [[]], "Concrete Inputs": [str(n)]}) for n in (1, 2)]
EXCHANGE = event("user_annotation", "gloo:all_reduce")
EVENTS = in_sequence([SCALARS[0], EXCHANGE, *model_events(40), op("z", "?"), EXCHANGE, SCALARS[1]])
FACTS = {"distributedInfo": {"world_size": 2}}
WHOLE = json.dumps({"notes": "x" * 3000, "traceEvents": EVENTS, **FACTS}, indent=1).encode()
REGULAR = {
    "whole": WHOLE,
    "bare": json.dumps(EVENTS).encode(),
    "packed": gzip.compress(WHOLE),
    "packed more than expected": lzma.compress(trace(model_events(300))),
    "cut": WHOLE[:-5000],
    "repaired": WHOLE.replace(b'"dur": 2.5', b'"dur": nan', 1),
}
IRREGULAR = {
    "events within an event": trace([*EVENTS, event("cpu_op", "a", args={"x": EVENTS}), *EVENTS]),
    "a second trace": WHOLE * 2,
    "a hole": WHOLE[:9000] + bytes(300) + WHOLE[9300:],
    "begin events": trace([*EVENTS, {**op("a"), "ph": "B"}]),
    "packed and cut": gzip.compress(WHOLE)[:-4],
    "a table": gzip.compress(summary_csv()),
}


def read_in_shares(path):
    with path.open("rb") as file:
        one, other = shares.Shares(file.fileno()), shares.Shares(file.fileno())
        assert one.count > 5
        return one.finish(one.read(range(0, one.count, 2)).joined(other.read(range(1, one.count, 2))))


@pytest.mark.parametrize("share_bytes", [50, 777, 3001])
@pytest.mark.parametrize("form", REGULAR)
def test_shares_add_up_to_the_file(tmp_path, monkeypatch, form, share_bytes):
    monkeypatch.setattr(shares, "_LEAST_SHARE_BYTES", share_bytes)
    path = write(tmp_path / "trace.json", REGULAR[form])
    assert everything(read_in_shares(path)) == everything(read(path))


@pytest.mark.parametrize("form", IRREGULAR)
def test_what_shares_could_misread_is_noticed(tmp_path, monkeypatch, form):
    monkeypatch.setattr(shares, "_LEAST_SHARE_BYTES", 777)
    with pytest.raises(shares.IrregularError):
        read_in_shares(write(tmp_path / "trace.json", IRREGULAR[form]))


SCRIPT = """
import os, sys
from pathlib import Path
from modelid.readers import read
from modelid.readers.two_cores import ahead
from modelid.readers.two_cores import shares

ahead._LEAST_BYTES, shares._LEAST_SHARE_BYTES = 1, 777
for name in sys.argv[1:]:
    with ahead.reading(["--format", "json", name]):
        found = ahead.result(Path(name))
    with ahead.reading([name]):
        pass
    print(None if found is None else found == read(name))
try:
    os.wait()
except ChildProcessError:
    print("alone")
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs a second core")
def test_the_helper_serves_only_chrome_traces_and_never_outlives_its_block(tmp_path):
    files = [WHOLE, REGULAR["packed"], IRREGULAR["a table"], IRREGULAR["a hole"], b"no trace"]
    paths = [write(tmp_path / str(number), data) for number, data in enumerate(files)]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (["True", "True", "None", "None", "None", "alone"], "")
