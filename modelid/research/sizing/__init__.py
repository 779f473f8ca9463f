"""Parameter counts and cache shapes from a transformers `config.json`, by arithmetic alone."""
