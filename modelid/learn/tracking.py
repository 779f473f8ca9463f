"""Record a training run in mlflow."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from modelid.errors import ModelIdError
from modelid.fields import FIELDS
from modelid.learn import plots, pyfunc
from modelid.learn.fitted import ALL, OWN, Fitted
from modelid.learn.labels import LabelledTraces
from modelid.learn.scoring import confusion_records, true_label
from modelid.support import mlflow_store
from modelid.support.files import scratch_folder

EXPERIMENT = "modelid"
_LEADING_FIGURES = ("accuracy", "wrong")
_FAILURE = "cannot log to"


@dataclass(frozen=True)
class TrackedRun:
    store: str
    id: str
    register_as: str | None

    @property
    def model_uri(self) -> str:
        return f"runs:/{self.id}/{mlflow_store.MODEL_NAME}"

    def log(self, fitted: Fitted, files: Mapping[str, bytes], traces: LabelledTraces) -> str | None:
        """Log the bundle as a pyfunc model, its figures and plots. Returns its `models:/` URI, if any."""
        manifest = fitted.bundle.manifest
        with mlflow_store.connected(self.store, _FAILURE) as mlflow, scratch_folder() as scratch:
            client = mlflow.MlflowClient()
            with mlflow.start_run(run_id=self.id):
                mlflow.log_param("base_captures", manifest.settings["base_captures"])
                mlflow.log_metrics(_leading_metrics(manifest.scores))
                mlflow.log_artifacts(_written(Path(scratch, "reports"), _reports(fitted)))
                if traces.examples:
                    mlflow.log_input(_dataset(mlflow, traces), context="training")
                    mlflow.log_table(_missed_traces(fitted, traces), "misses.json")
                model = mlflow.pyfunc.log_model(
                    name=mlflow_store.MODEL_NAME,
                    loader_module=pyfunc.__name__,
                    data_path=_written(Path(scratch, "bundle"), files),
                    signature=_signature(mlflow),
                    input_example=[_example_path(traces)],
                    pip_requirements=_requirements(),
                    metadata={"modelid": manifest.libraries["modelid"]},
                )
            if self.register_as is None:
                return None
            # mlflow.register_model would print to the terminal.
            registered = client.create_model_version(
                self.register_as, model.model_uri, self.id, model_id=model.model_id
            )
            return f"models:/{self.register_as}/{registered.version}"


@contextmanager
def tracked_run(
    tracking_uri: str | None, name: str, parameters: Mapping[str, object], register_as: str | None = None
) -> Iterator[TrackedRun]:
    """Start a run, and prove that the store takes parameters, files and the name to register."""
    store = tracking_uri or mlflow_store.default_tracking_uri()
    with mlflow_store.connected(store, _FAILURE) as mlflow:
        client = mlflow.MlflowClient()
        experiment = _experiment(client, store)
        if register_as is not None:
            _ensure_registered(mlflow, register_as)
        run = TrackedRun(store, client.create_run(experiment, run_name=name).info.run_id, register_as)
    status = "KILLED"
    try:
        with mlflow_store.connected(store, _FAILURE):
            client.log_batch(run.id, params=[mlflow.entities.Param(k, str(v)) for k, v in parameters.items()])
            client.log_dict(run.id, dict(parameters), "parameters.json")
        yield run
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        with suppress(ModelIdError), mlflow_store.connected(store, _FAILURE):
            client.set_terminated(run.id, status)


def _experiment(client: Any, store: str) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage != "active":
            raise ValueError(
                f"the experiment {name!r} was deleted; restore it, or set MLFLOW_EXPERIMENT_NAME"
            )
        return str(experiment.experiment_id)
    # mlflow would put a database's files under whichever folder the first run started in.
    database = mlflow_store.database_file(store)
    return str(client.create_experiment(name, database and (database.parent / "mlruns").as_uri()))


def _ensure_registered(mlflow: Any, name: str) -> None:
    try:
        mlflow.MlflowClient().create_registered_model(name)
    except mlflow.MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
            raise


def _leading_metrics(scores: Mapping[str, Any]) -> dict[str, float]:
    """A few held-out figures of the user's traces or, without any, of all samples."""
    samples = OWN if OWN in scores else ALL
    return {
        f"{samples}/{field}/{name}": figures[name]
        for field, figures in scores[samples].items()
        if field in FIELDS
        for name in _LEADING_FIGURES
    }


def _dataset(mlflow: Any, traces: LabelledTraces) -> Any:
    import pandas as pd

    rows = [
        {"path": path, **{field: true_label(field, capture.labels) or "" for field in FIELDS}}
        for _, path, capture in traces.examples
    ]
    with warnings.catch_warnings():
        # mlflow has two classes for a local file, and says so.
        warnings.filterwarnings("ignore", "The specified dataset source can be interpreted in multiple ways")
        return mlflow.data.from_pandas(pd.DataFrame(rows), str(traces.path.absolute()), name="labels")


def _missed_traces(fitted: Fitted, traces: LabelledTraces) -> Any:
    """A table with a row for each field of the user's traces that was not answered rightly when held out."""
    import pandas as pd

    outcomes = fitted.held_out[OWN]
    first = min(outcome.source for outcome in outcomes)
    rows = [
        (*traces.examples[o.source - first][:2], o.field, o.truth, o.verdict, *o.choice[:2])
        for o in sorted(outcomes, key=lambda outcome: outcome.source)
        if o.verdict != "right"
    ]
    return pd.DataFrame(rows, columns=["row", "path", "field", "label", "verdict", "guess", "confidence"])


def _signature(mlflow: Any) -> Any:
    """The logged model's signature.

    The input has no name, or mlflow would refuse a plain list of paths.
    """
    schema, column = mlflow.types.Schema, mlflow.types.ColSpec
    outputs = [column(kind, name, required=name != "error") for name, kind in pyfunc.OUTPUT_COLUMNS.items()]
    return mlflow.models.ModelSignature(schema([column("string")]), schema(outputs))


def _example_path(traces: LabelledTraces) -> str:
    """The smallest of the user's files, since mlflow tries the example out."""
    paths = filter(os.path.isfile, (traces.path.absolute().parent / each.path for each in traces.examples))
    return str(min(paths, key=os.path.getsize, default="trace.json.gz"))


def _requirements() -> list[str]:
    """The logged model's requirements: the package's own, at their installed versions.

    modelid is in no package index, so it is not listed.
    """
    listed = map(Requirement, requires("modelid") or ())
    names = [each.name for each in listed if not each.marker or each.marker.evaluate({"extra": ""})]
    return [f"{name}=={version(name)}" for name in (*names, "pandas")]


def _reports(fitted: Fitted) -> dict[str, bytes]:
    manifest = fitted.bundle.manifest
    reports = {
        "scores.json": json.dumps({**manifest.scores, "thresholds": manifest.thresholds}, indent=1).encode(),
        "risk-coverage.png": plots.risk_coverage(fitted.held_out),
    }
    for samples in fitted.held_out.keys() & {ALL, OWN}:
        outcomes = fitted.held_out[samples]
        counts = confusion_records(outcomes)
        reports[f"{samples}/reliability.png"] = plots.reliability_diagram(outcomes)
        reports[f"{samples}/confusion.json"] = json.dumps(counts, indent=1).encode()
        reports |= {f"{samples}/confusion-{f}.png": plots.confusion_matrix(f, outcomes) for f in counts}
    return reports


def _written(folder: Path, files: Mapping[str, bytes]) -> str:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)
