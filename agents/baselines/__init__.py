"""Solvers that need no weights."""
