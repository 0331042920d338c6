"""A session as it is stored, and what the ledger says of a label."""

import os

from pydantic import BaseModel, ConfigDict, JsonValue

from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Table
from lockgate.capabilities.values import Value

OTHER = "other"


class Remembered(BaseModel):
    """What a gate remembers of its session. The kernel reads only the label, and keeps the rest as it is."""

    model_config = ConfigDict(frozen=True, strict=True, extra="allow")
    label: Label


class Record(Value):
    folder: str
    grants: tuple[str, ...] | None
    expires: Deadline | None
    audience: str | None
    actor: str
    """The person or job that the session acts for."""
    gateway: bool = False
    """An MCP client makes its calls. Nothing of it goes to the policy's model routes."""
    guest: bool = False
    """It belongs to one run of `lockgate exec`."""
    parent: str | None = None
    narrowed: tuple[tuple[str, ...], ...] = ()
    """The grants of each delegation that led to this session."""
    task: str = ""
    typed_levels: tuple[str, ...] = ()
    """Each level that the person has given to their own words."""
    route: str = ""
    history: Remembered


def new_id() -> str:
    return os.urandom(6).hex()


def label_facts(label: Label, table: Table) -> dict[str, JsonValue]:
    """The part of a label that names no file, person or host, and no topic that a tool made up."""
    topics = sorted({topic if topic in table.topics else OTHER for topic in label.topics})
    return {"level": label.level, "topics": [*topics], "trusted": label.trusted}
