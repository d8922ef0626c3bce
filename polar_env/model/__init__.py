"""The problem's definition: the scenario, its components and the score."""
