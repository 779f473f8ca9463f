"""How this folder was made: python tests/learn/format_1/make.py

Once format 1 is released, do not run it again: the point is that later releases open these very files.
"""

import json
import tempfile
from pathlib import Path

from modelid import Predictor
from modelid.learn.corpus import Base, write_captures
from modelid.learn.labels import read_labels
from modelid.learn.settings import Settings
from modelid.learn.train import train_bundle

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]


def main() -> None:
    corpus = Base.read(CHECKOUT / "datasets")
    fitted_on, unseen = corpus.captures[::60], corpus.captures[30::60]
    names = {capture.labels.name for capture in fitted_on}
    base = Base(fitted_on, [entry for entry in corpus.catalog if entry.name in names])
    own, new = (
        read_labels(CHECKOUT / "examples" / "retraining" / name, corpus.catalog).captures
        for name in ("labels.csv", "new_labels.csv")
    )
    with tempfile.TemporaryDirectory() as scratch:
        store = f"sqlite:///{scratch}/mlflow.db"
        train_bundle(base, own, HERE / "bundle", Settings(variants=1), tracking_uri=store)

    inputs, predictor = [*new, *fitted_on[::3], *unseen], Predictor(HERE / "bundle")
    write_captures(HERE / "inputs.jsonl.xz", inputs)
    records = (predictor.identify(capture.table).to_dict() for capture in inputs)
    pinned = ({key: r[key] for key in ("model_info", "guess", "confidence", "candidates")} for r in records)
    (HERE / "predictions.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in pinned))


if __name__ == "__main__":
    main()
