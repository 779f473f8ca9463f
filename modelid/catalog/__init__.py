"""Facts about public checkpoints."""

from modelid.catalog.checkpoint import Checkpoint, Weight
from modelid.catalog.store import find_checkpoint, read_catalog, shipped_catalog, write_catalog

__all__ = ["Checkpoint", "Weight", "find_checkpoint", "read_catalog", "shipped_catalog", "write_catalog"]
