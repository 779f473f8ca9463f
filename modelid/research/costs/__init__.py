"""Where a model can run, and what one benchmark costs there."""
