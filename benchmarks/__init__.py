"""Speed measurements, run from a checkout."""
