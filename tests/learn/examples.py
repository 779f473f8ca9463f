"""The example traces of the guide, as the tests use them."""

from functools import cache
from pathlib import Path

from modelid.catalog.store import shipped_catalog
from modelid.learn.labels import LabelledTraces, read_labels

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = CHECKOUT / "examples" / "retraining"
LABELS, NEW_LABELS = EXAMPLES / "labels.csv", EXAMPLES / "new_labels.csv"
OTTER = EXAMPLES / "traces" / "otter-3.json.gz"


@cache
def example_traces(labels: Path = LABELS) -> LabelledTraces:
    return read_labels(labels, shipped_catalog())


def rows_of(stem: str, cells: str, sizes: tuple[int, ...] = (1, 2, 4)) -> list[str]:
    return [f"traces/{stem}-{size}.json.gz,{cells}" for size in sizes]


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
