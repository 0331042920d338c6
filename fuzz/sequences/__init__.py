"""Seeded sequences of an agent's work, a person's work, kills and undo, in which the person must lose nothing."""
