"""Lengths of time as callers give them."""

from lockgate.capabilities.durations import parse_duration
from lockgate.client.connection import UsageError


def seconds_in(duration: str | float) -> float:
    """A number is already seconds."""
    try:
        return parse_duration(duration) if isinstance(duration, str) else float(duration)
    except ValueError as error:
        raise UsageError(str(error)) from None
