"""Gather a model's facts from the Hub, local files, the catalogue, an API's price list or a trace."""
