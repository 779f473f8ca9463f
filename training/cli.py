"""`python -m training`: record the zoo and write `datasets/`."""

from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from training.assemble import assemble
from training.jobs import Job, jobs_of, remove_orphans
from training.workers import execute_all
from training.zoo import PARTS, load_part

_CHECKOUT = Path(__file__).parent.parent

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@app.command()
def main(
    only: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only entries of this name.")] = None,
    part: Annotated[list[str] | None, typer.Option(metavar="NAME", help=f"Of {', '.join(PARTS)}.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Worker processes, of one thread each.")] = 1,
    time_limit: Annotated[float, typer.Option(min=1, help="Seconds allowed for one capture.")] = 300,
    force: Annotated[bool, typer.Option("--force", help="Record again what is cached.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try again what failed before.")] = False,
    write: Annotated[bool, typer.Option(help="Write the datasets at the end.")] = True,
    assemble_only: Annotated[
        bool, typer.Option("--assemble-only", help="Just write what is cached.")
    ] = False,
    cache: Annotated[Path, typer.Option(show_default=".cache/captures")] = _CHECKOUT / ".cache" / "captures",
    datasets: Annotated[Path, typer.Option(show_default="datasets")] = _CHECKOUT / "datasets",
) -> None:
    """Record the zoo under the PyTorch profiler. An interrupted run resumes where it stopped."""
    if unknown := set(part or ()) - set(PARTS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(PARTS)}", param_hint="--part")
    chosen = [] if assemble_only else _choose(cache, part or list(PARTS), only or [])
    for job in chosen:
        if force or (retry and job.failure.exists()):
            job.forget()
        elif job.result.exists():
            job.relabel()
    _execute([job for job in chosen if not (job.result.exists() or job.failure.exists())], jobs, time_limit)
    if write:
        for path, count in assemble(cache, datasets, keep_uncached=bool(only or part)).items():
            _console.print(f"{path}: {count} records, {path.stat().st_size / 1e6:.2f} MB")
    if not _report(chosen):
        raise typer.Exit(1)


def _choose(cache: Path, parts: list[str], patterns: list[str]) -> list[Job]:
    chosen = []
    for part in parts:
        folder = cache / part
        folder.mkdir(parents=True, exist_ok=True)
        jobs = list({job.title: job for job in jobs_of(folder, load_part(part))}.values())
        if patterns:
            jobs = [job for job in jobs if any(fnmatch(job.entry.name.lower(), p.lower()) for p in patterns)]
        else:
            remove_orphans(folder, jobs)
        chosen += jobs
    if not chosen:
        raise typer.BadParameter(f"no entry is named like {' or '.join(patterns)}", param_hint="--only")
    return chosen


def _execute(jobs: list[Job], processes: int, time_limit: float) -> None:
    # A refresh thread could hold a lock at the moment when a worker is forked.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_console, auto_refresh=False, disable=not jobs) as progress:
        task = progress.add_task("Recording", total=len(jobs))
        for _ in execute_all(jobs, processes, time_limit):
            progress.update(task, advance=1, refresh=True)


def _report(jobs: list[Job]) -> bool:
    failed = [job for job in jobs if not job.result.exists() and job.failure.exists()]
    for job in failed:
        _console.print(f"{job.title}: {job.failure.read_text().splitlines()[0][:300]}")
    if failed:
        _console.print(
            f"{len(failed)} of {len(jobs)} failed; --retry tries them again. "
            f"Tracebacks are in the *.failed files under {failed[0].folder.parent}."
        )
    return not failed
