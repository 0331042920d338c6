"""Whether a write would put a mask where a real secret was."""

from lockgate.capabilities.credentials import holds_credential


def looks_like_a_credential(data: bytes) -> bool:
    return holds_credential(data.decode(errors="replace"))
