"""Time whole `modelid predict` processes against their baselines: python -m benchmarks.speed

Needs Linux or macOS, 1.1 GB of temporary disk, and about 6 GB of memory for `json.load` of the 1 GB trace.
Prints the tables of docs/speed.md, and exits with 1 if a figure is worse than its bound.
"""

import argparse
import gzip
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.other_profilers import WRITERS
from benchmarks.synthetic_trace import write_condensed_csv, write_trace

PREDICT = ("-m", "modelid", "predict", "--format", "json")
JSON_LOAD = ("-c", "import json, sys; json.load(open(sys.argv[1]))")
GZIP_JSON_LOAD = ("-c", "import gzip, json, sys; json.load(gzip.open(sys.argv[1]))")
IMPORT_NUMPY = ("-c", "import numpy")
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
# The size of the larger public files of the other profilers.
USUAL_MEGABYTES = 4


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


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


def helper_peak_mb(path: Path) -> float:
    """The peak of the command's second process, which `run` leaves out. Only Linux has one."""
    peak_kb = 0
    with subprocess.Popen([sys.executable, *PREDICT, str(path)], stdout=subprocess.DEVNULL) as process:
        while sys.platform == "linux" and process.poll() is None:
            with suppress(OSError):
                for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child}/status").read_text())
                    peak_kb = max(peak_kb, int(found[1]) if found else 0)
            time.sleep(0.05)
    return peak_kb * 1024 / 1e6


def fastest(repeats: int, *commands: tuple[tuple[str, ...], Path]) -> list[Run]:
    """Each command's fastest run, taking turns: other load on the machine can only add time."""
    rounds = [[run(*command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def print_ratio(label: str, ours: Run, baseline: Run) -> float:
    ratio = baseline.seconds / ours.seconds
    print_row(
        label, ours, f"{ours.cpu_seconds:.2f} s", f"`json.load`: {baseline}", f"{ratio:.1f} times as fast"
    )
    return ratio


def small_figures(folder: Path, repeats: int) -> list[Figure]:
    table, trace, packed = folder / "condensed_op_info.csv", folder / "trace.json", folder / "trace.json.gz"
    run(PREDICT, table)
    numpy, ours = fastest(4 * repeats, (IMPORT_NUMPY, table), (PREDICT, table))
    start_up = ours.seconds / numpy.seconds
    baseline = f"`import numpy`: {numpy}"
    print_row("Condensed CSV", ours, f"{ours.cpu_seconds:.2f} s", baseline, f"{start_up:.1f} times as long")

    write_trace(trace, 60)
    ratio = print_ratio("60 MB trace", *fastest(2 * repeats, (PREDICT, trace), (JSON_LOAD, trace)))
    with trace.open("rb") as plain, gzip.open(packed, "wb", compresslevel=6) as file:
        shutil.copyfileobj(plain, file)
    print_ratio("The same, gzipped", *fastest(repeats, (PREDICT, packed), (GZIP_JSON_LOAD, packed)))
    write_trace(trace, 60, default_settings=True)
    print_ratio("60 MB without shapes or stacks", *fastest(repeats, (PREDICT, trace), (JSON_LOAD, trace)))
    return [
        Figure("condensed CSV: times `import numpy`", start_up, 2.3),
        Figure("60 MB: times as fast as json.load", ratio, 3.3, at_least=True),
    ]


def large_figures(folder: Path, repeats: int) -> list[Figure]:
    trace = folder / "trace.json"
    write_trace(trace, 100)
    [medium] = fastest(repeats, (PREDICT, trace))
    write_trace(trace, 1000)
    [ours] = fastest(repeats, (PREDICT, trace))
    ratio = print_ratio("1 GB trace", ours, run(JSON_LOAD, trace))
    both_mb = ours.peak_mb + helper_peak_mb(trace)
    trace.unlink()
    return [
        Figure("1 GB: times as fast as json.load", ratio, 9, at_least=True),
        Figure("1 GB: peak MB of both processes", both_mb, 200),
        Figure("1 GB: times the time of 100 MB", ours.seconds / medium.seconds, 10),
        Figure("1 GB: times the memory of 100 MB", ours.peak_mb / medium.peak_mb, 2.1),
    ]


def profiler_figures(folder: Path, repeats: int) -> list[Figure]:
    sizes = (USUAL_MEGABYTES, 10 * USUAL_MEGABYTES)
    print_heading("Other profilers", *(f"{size} MB" for size in sizes))
    figures = []
    for name in WRITERS:
        paths = [folder / f"{size}-{name}" for size in sizes]
        for path, size in zip(paths, sizes, strict=True):
            # A child's peak memory starts from that of its parent, so this process must stay small.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_profile, name, path, size).result()
        usual, large = fastest(repeats, *((PREDICT, path) for path in paths))
        print_row(f"`{name}`", usual, large)
        figures.append(Figure(f"{name}: times the time of a tenth", large.seconds / usual.seconds, 10))
        for path in paths:
            path.unlink()
    return figures


def write_profile(name: str, path: Path, megabytes: int) -> None:
    WRITERS[name](path, megabytes)


def warm_median_ms(paths: list[Path], repeats: int) -> float:
    # Imported late: the predictor would make this process large.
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
    parser.add_argument(
        "--skip-large", action="store_true", help="leave out the 1 GB trace and other profilers"
    )
    parser.add_argument(
        "--condensed",
        type=Path,
        metavar="FOLDER",
        help="time the warm Predictor on each condensed_op_info.csv in it, not on the synthetic one",
    )
    options = parser.parse_args()
    tables = sorted(options.condensed.rglob("condensed_op_info.csv")) if options.condensed else []
    if options.condensed and not tables:
        parser.error(f"{options.condensed} holds no condensed_op_info.csv")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    machine = f"{platform.machine()}, {os.cpu_count()} CPUs, load average {os.getloadavg()[0]:.1f}"
    print(f"Python {platform.python_version()}, {machine}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_condensed_csv(folder / "condensed_op_info.csv")
        print_heading("Input", "modelid", "Its CPU time", "Baseline", "Ratio")
        figures = small_figures(folder, options.repeats)
        if not options.skip_large:
            figures += large_figures(folder, options.repeats) + profiler_figures(folder, options.repeats)
        tables = tables or [folder / "condensed_op_info.csv"]
        warm = warm_median_ms(tables, 3 * options.repeats)
    figures.append(Figure(f"warm Predictor: median ms, {len(tables)} table(s)", warm, 7))
    print("", *figures, sep="\n")
    return 0 if all(figure.holds for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
