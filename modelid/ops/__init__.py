"""Canonical ops, and the geometry that they reveal."""
