"""The report in words, one module per section."""
