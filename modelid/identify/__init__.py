"""From an op table to an identification."""
