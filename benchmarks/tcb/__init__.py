"""Counts the trusted computing base: the code that each trusted process can load."""
