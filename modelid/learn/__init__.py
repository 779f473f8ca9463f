"""Fit, calibrate and evaluate bundles. Needs the `train` extra."""
