"""Our network, which guides the search."""
