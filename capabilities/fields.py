"""Bounded fields that requests share."""

from typing import Annotated, Literal

from pydantic import Field

CHUNK = 1024 * 1024
MASK = "[lockgate:masked]"
"""What stands in place of a secret."""

Handle = Annotated[str, Field(max_length=65_536)]
Data = Annotated[bytes, Field(max_length=CHUNK)]
Line = Annotated[str, Field(max_length=4_096)]
ModelApi = Literal["anthropic", "openai", "openai-responses"]
