"""The suite: frozen tasks, and one score over them."""
