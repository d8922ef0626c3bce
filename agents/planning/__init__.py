"""Agents that plan over the slots of an episode."""
