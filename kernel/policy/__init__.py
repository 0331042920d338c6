"""A grant as the gate sees it."""
