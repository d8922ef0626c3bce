"""The search that every searching agent shares."""
