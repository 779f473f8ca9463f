"""Make a bundle: teach or fit it, save it, and log it. The shipped bundle comes this way too."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from modelid._version import __version__
from modelid.bundle.captures import corpus_hash, pack_captures
from modelid.bundle.folder import save_bundle
from modelid.bundle.storage import bundle_files
from modelid.errors import ModelIdError
from modelid.learn.classes import split_groups
from modelid.learn.corpus import Base
from modelid.learn.fitted import Fitted, Progress
from modelid.learn.labels import LabelledTraces
from modelid.learn.settings import Settings
from modelid.learn.teach import teach
from modelid.learn.tracking import tracked_run
from modelid.support.mlflow_store import without_password


@dataclass(frozen=True)
class Trained:
    """A saved bundle.

    Attributes:
        split_by_trace: The new classes that have one model, and so were calibrated by leaving a trace out.
        store: The tracking URI, without its password.
        uris: The names under which mlflow has the bundle.
        tracking_error: Why it has none, if the store failed after the fit.
    """

    fitted: Fitted
    split_by_trace: list[str]
    store: str
    uris: tuple[str, ...] = ()
    tracking_error: str | None = None


def train_bundle(
    base: Base,
    traces: LabelledTraces,
    output: Path,
    settings: Settings,
    *,
    full: bool = False,
    tracking_uri: str | None = None,
    register_as: str | None = None,
    progress: Progress = lambda stage, share: None,
    extra_files: Callable[[Fitted], Mapping[str, bytes]] = lambda fitted: {},
) -> Trained:
    """Teach the traces on top of the shipped classifiers or, if `full`, fit new ones on them and the base.

    The store is tried before the fit, and the bundle is saved before it is logged.
    `output` must have passed `check_destination`. `extra_files` are saved beside the bundle's own.
    """
    own = traces.captures
    digest = corpus_hash([*base.captures, *own])
    regrouped, split_by_trace = split_groups(own, base.labels)
    parameters = {
        **asdict(settings),
        "corpus_hash": digest,
        "full": full,
        "own_captures": len(own),
        "split_by_trace": ", ".join(split_by_trace)[:500] or "none",
        "modelid": __version__,
    }
    saved = None
    try:
        with tracked_run(tracking_uri, output.resolve().name, parameters, register_as) as run:
            if full:
                # Imported here, so that teaching does not wait for its estimators.
                from modelid.learn.fit import fit_bundle

                fitted = fit_bundle(base.captures, base.catalog, regrouped, settings, progress)
            else:
                groups = [capture.labels.group for capture in regrouped]
                # Its matrices are small, so that more threads would only spin.
                with threadpool_limits(1):
                    fitted = teach(own, groups, settings, progress, has_base=bool(base.catalog))
            fitted = _described(fitted, digest, split_by_trace)
            files = bundle_files(fitted.bundle, pack_captures(own) if own else None)
            save_bundle(output, {**files, **extra_files(fitted)})
            saved = Trained(fitted, split_by_trace, without_password(run.store))
            progress("logging to mlflow", 0)
            registered = run.log(fitted, files, traces)
            return replace(saved, uris=tuple(filter(None, (run.model_uri, registered))))
    except ModelIdError as error:
        if saved is None:
            raise
        return replace(saved, tracking_error=f"{error}; the bundle itself is whole, in {output}")


def _described(fitted: Fitted, digest: str, split_by_trace: list[str]) -> Fitted:
    """The fit with the hash of the captures and `split_by_trace` in its manifest.

    The hash is of the captures as they are kept, not as they were regrouped.
    """
    manifest = fitted.bundle.manifest
    settings = {**manifest.settings, "split_by_trace": split_by_trace}
    manifest = msgspec.structs.replace(manifest, corpus_hash=digest, settings=settings)
    return replace(fitted, bundle=msgspec.structs.replace(fitted.bundle, manifest=manifest))
