"""The search that every searching agent shares."""

from agents.optimiser.prices import Prices
from agents.optimiser.search import Search

__all__ = ["Prices", "Search"]
