"""The recipe of the shipped corpus and catalogue. Needs the `capture` extra."""
