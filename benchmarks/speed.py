"""Time whole `modelid predict` processes against their baselines: python -m benchmarks.speed

Needs Linux or macOS, 1.1 GB of temporary disk, and about 6 GB of memory for `json.load` of the 1 GB trace.
Exits with 1 if a target is missed.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.synthetic_trace import write_condensed_csv, write_trace

PREDICT = ("-m", "modelid", "predict", "--format", "json")
JSON_LOAD = ("-c", "import json, sys; json.load(open(sys.argv[1]))")
IMPORT_NUMPY = ("-c", "import numpy")
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


class Figure(NamedTuple):
    name: str
    value: float
    target: float
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    def __str__(self) -> str:
        bound = f"{'at least' if self.at_least else 'at most'} {self.target:g}"
        return f"{self.name:<52}{self.value:8.2f}  {bound:<14}{'holds' if self.holds else 'MISSED'}"


def run(arguments: tuple[str, ...], path: Path) -> Run:
    # An installed package has its bytecode, so a checkout must be allowed to cache its own.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments, str(path)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"exit status {process.returncode} from {' '.join(command)}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MAXRSS_BYTES / 1e6)


def measure(label: str, arguments: tuple[str, ...], path: Path, repeats: int) -> Run:
    """The fastest of several runs: other load on the machine can only add time."""
    best = min(run(arguments, path) for _ in range(repeats))
    print(f"{label:<30}{best.seconds:8.2f} s{best.cpu_seconds:8.2f} CPU s{best.peak_mb:8.0f} MB", flush=True)
    return best


def process_figures(folder: Path, repeats: int, large: bool) -> Iterator[Figure]:
    table, trace = folder / "condensed_op_info.csv", folder / "trace.json"
    write_condensed_csv(table)
    run(PREDICT, table)
    numpy = measure("import numpy", IMPORT_NUMPY, table, 3 * repeats)
    ours = measure("condensed CSV: modelid", PREDICT, table, 3 * repeats)
    yield Figure("condensed CSV: times `import numpy`", ours.seconds / numpy.seconds, 4)

    write_trace(trace, 60)
    baseline = measure("60 MB: json.load", JSON_LOAD, trace, repeats)
    ours = measure("60 MB: modelid", PREDICT, trace, repeats)
    yield Figure("60 MB: times faster than json.load", baseline.seconds / ours.seconds, 2, at_least=True)
    if not large:
        return

    write_trace(trace, 100)
    medium = measure("100 MB: modelid", PREDICT, trace, repeats)
    write_trace(trace, 1000)
    ours = measure("1 GB: modelid", PREDICT, trace, repeats)
    baseline = measure("1 GB: json.load", JSON_LOAD, trace, 1)
    yield Figure("1 GB: times faster than json.load", baseline.seconds / ours.seconds, 6, at_least=True)
    yield Figure("1 GB: peak MB", ours.peak_mb, 200)
    yield Figure("1 GB: times the time of 100 MB", ours.seconds / medium.seconds, 10)
    yield Figure("1 GB: times the memory of 100 MB", ours.peak_mb / medium.peak_mb, 1.5)


def warm_median_ms(paths: list[Path], repeats: int) -> float:
    # Imported late: a child's peak memory starts from that of its parent.
    from modelid import Predictor

    predictor = Predictor()

    def milliseconds(path: Path) -> float:
        start = time.perf_counter()
        predictor.predict(path)
        return 1000 * (time.perf_counter() - start)

    milliseconds(paths[0])
    return statistics.median(statistics.median(milliseconds(path) for _ in range(repeats)) for path in paths)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each process (default: 3)")
    parser.add_argument("--skip-large", action="store_true", help="leave out the 100 MB and 1 GB traces")
    parser.add_argument(
        "--condensed",
        type=Path,
        metavar="FOLDER",
        help="time a warm Predictor on each condensed_op_info.csv in it",
    )
    options = parser.parse_args()
    tables = sorted(options.condensed.rglob("condensed_op_info.csv")) if options.condensed else []
    if options.condensed and not tables:
        parser.error(f"{options.condensed} holds no condensed_op_info.csv")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} CPUs\n")
    with tempfile.TemporaryDirectory() as folder:
        figures = list(process_figures(Path(folder), options.repeats, large=not options.skip_large))
    print("", *figures, sep="\n")
    if tables:
        median = warm_median_ms(tables, options.repeats)
        print(f"{f'warm Predictor: median ms over {len(tables)} tables':<52}{median:8.2f}  the aim is 5")
    return 0 if all(figure.holds for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
