"""What a predictor is made from, in a form that can be sent to a worker."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelid.support.files import shipped

if TYPE_CHECKING:
    from modelid.catalog import Checkpoint
    from modelid.identify.predictor import Predictor
    from modelid.ops.layouts import Layouts


class Options(NamedTuple):
    """The predictor's options, as the user gave them."""

    model: str | None = None
    threshold: float | None = None
    catalog: Sequence[str] = ()
    layouts: Sequence[str] = ()

    def bundle_files(self) -> list[Path]:
        own = [Path(self.model).expanduser()] if self.model else []
        folders = [*own, shipped("models"), shipped("datasets")]
        return [file for folder in folders for pattern in ("*", "data/*/*") for file in folder.glob(pattern)]

    def own_files(self) -> list[Path]:
        layouts = [Path(name).expanduser() for name in self.layouts]
        if not self.catalog:
            return layouts
        from modelid.catalog.own_entries import read_own_configs

        # A pipe must be left for the batch to read.
        named = [name for name in self.catalog if not Path(name).is_fifo()]
        return [*layouts, *(path for _, path in read_own_configs(named))]

    def read(self) -> "Recipe":
        """The recipe, with the user's files read.

        They are read here since a worker may not see them, and a pipe can be read only once.
        """
        from modelid.bundle.locate import locate_bundle
        from modelid.ops.layouts import with_user_layouts

        entries: tuple[Checkpoint, ...] = ()
        if self.catalog:
            from modelid.catalog.own_entries import read_own_entries

            entries = read_own_entries(self.catalog)
        layouts = with_user_layouts(self.layouts) if self.layouts else None
        return Recipe(locate_bundle(self.model), self.threshold, entries, layouts)


class Recipe(NamedTuple):
    bundle: Path
    threshold: float | None = None
    entries: "tuple[Checkpoint, ...]" = ()
    layouts: "Layouts | None" = None

    def predictor(self) -> "Predictor":
        from modelid.identify.predictor import Predictor

        return Predictor(self.bundle, self.threshold, catalog=self.entries, layouts=self.layouts or ())
