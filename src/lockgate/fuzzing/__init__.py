"""The fuzzers behind `lockgate fuzz`. Only the command is public.

A target makes a case from a seed and runs it. `runs` drives any target, and shrinks or replays a failing case.
"""
