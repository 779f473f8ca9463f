"""Rank models for an agent's roles from Exocortex eval profiles."""

from modelid.routing.report import RoutingReport, rank_roles

__all__ = ["RoutingReport", "rank_roles"]
