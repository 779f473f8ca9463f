"""`python -m training.zoo.hf.audit`: list the checkpoints whose built size is not their published one.

A mismatch means that a config is wrong. It reads the cache, so run `python -m training` first.
"""

import sys
from itertools import chain
from pathlib import Path

from modelid.catalog import read_catalog
from modelid.fields import format_params
from training.zoo.hf.series import read_listings

_ZOO = Path(__file__).parent.parent
_CACHE = _ZOO.parent.parent / ".cache" / "captures"
# Published sizes are rounded, and differ in which heads they count.
_TOLERANCE = 0.02


def main() -> int:
    built = {c.name: c.params for path in _CACHE.glob("*/*.jsonl") for c in read_catalog(path)}
    problems = 0
    for listing in chain.from_iterable(read_listings(_ZOO / part / "data") for part in ("hf", "diffusion")):
        count, published = built.get(listing.name), listing.params
        if published and (count is None or abs(count / published - 1) > _TOLERANCE):
            problems += 1
            found = f"built {format_params(count)}" if count else "not built"
            print(f"{listing.name}: published {format_params(published)}, {found}")
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
