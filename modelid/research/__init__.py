"""What a model needs, where it runs cheapest, and how to evaluate it. docs/research.md is the manual."""

from modelid.research.alternatives import SearchHit, search_models
from modelid.research.assess import research_model
from modelid.research.summary import Summary

__all__ = ["SearchHit", "Summary", "research_model", "search_models"]
