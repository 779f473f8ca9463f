"""Record the files in this folder again: python tests/readers/recorded/record.py (needs torch)."""

import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch.profiler import ExecutionTraceObserver, profile, record_function

HERE = Path(__file__).parent


def save_compressed(source: Path, name: str) -> None:
    text = source.read_text()
    # Keep this machine's name and paths out of the fixtures.
    for key in ("host_name", "traceName"):
        if value := json.loads(text).get(key):
            text = text.replace(f'"{value}"', '""')
    (HERE / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def main() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
    parts = [torch.ones(2, 16), torch.ones(3, 16)]
    with tempfile.TemporaryDirectory() as scratch:
        nodes, events = Path(scratch, "nodes.json"), Path(scratch, "events.json")
        observer = ExecutionTraceObserver().register_callback(str(nodes))
        with profile(record_shapes=True, execution_trace_observer=observer) as profiler:
            for _ in range(2):
                with record_function("a range whose name is too long for the first column of the table"):
                    model(torch.cat(parts)).sum().backward()
        observer.unregister_callback()
        profiler.export_chrome_trace(str(events))
        save_compressed(events, "kineto.json.gz")
        save_compressed(nodes, "execution_trace.json.gz")
    by_shape = profiler.key_averages(group_by_input_shape=True)
    (HERE / "by_shape.txt").write_text(by_shape.table(row_limit=-1))
    (HERE / "by_name.txt").write_text(profiler.key_averages().table(row_limit=-1))
    (HERE / "top_rows.txt").write_text(
        by_shape.table(sort_by="count", row_limit=5, max_shapes_column_width=24)
    )


if __name__ == "__main__":
    main()
