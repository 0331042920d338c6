"""The commands that a gate carries out."""
