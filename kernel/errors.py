"""What the person is told when the kernel fails. It is one line, and whoever passes it on strikes secrets from it."""

import sqlite3

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.frames import ProtocolError


def reason_for(error: Exception) -> str:
    if isinstance(error, Failure | Refuse | ProtocolError):
        return str(error).encode(errors="replace").decode()
    if isinstance(error, sqlite3.Error):
        return f"the state folder cannot be used, so nothing more was done: {error}"
    if isinstance(error, OSError):
        return f"the system refused the kernel: {error.strerror}"
    return f"the kernel met an unexpected {type(error).__name__}, and did nothing more: {str(error)[:300]!a}"
