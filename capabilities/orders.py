"""The first message to a worker, which gives it its one job, and the orders to a template."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.frames import Codec
from lockgate.capabilities.manifest import JsonObject, Plugin
from lockgate.capabilities.scopes import Scope
from lockgate.capabilities.values import Value


class Describe(Value):
    """Report the plugin's manifest. Ends with `Described`."""

    kind: Literal["describe"] = "describe"


class Lent(Value):
    handle: str
    scope: Scope
    name: str
    """The thing as the caller spelled it."""


class Invoke(Value):
    """Run one tool once. Ends with `Returned`."""

    kind: Literal["invoke"] = "invoke"
    tool: str
    arguments: JsonObject
    handles: dict[str, tuple[Lent, ...]]
    """By parameter, in the order of its argument."""
    drop_security_messages: Literal["never", "mail", "any"] = "never"
    """Which items to screen for password resets and the like: none, those with mail headers, or all."""
    watched: bool = False
    """Its author will be shown what it prints."""


class Spawn(Value):
    """Fork and confine one worker. Its channel and its output pipe travel with this message."""

    kind: Literal["spawn"] = "spawn"
    plugin: Plugin | None
    memory_bytes: int
    cpu_seconds: int
    descriptors: int
    part: str | None = None
    """The module of Lockgate's own whose `main` it runs, in place of waiting for an order."""
    readable: tuple[str, ...] = ()
    """What a part may read, besides its code."""
    preload: tuple[str, ...] = ()
    """Arguments for the part's `preload`, which runs once. They hold nothing of any session."""


class Reap(Value):
    """Collect a worker that has ended. Until then its process number cannot be reused."""

    kind: Literal["reap"] = "reap"
    pid: int


TemplateOrder = Spawn | Reap
TEMPLATE_ORDERS: Codec[TemplateOrder] = Codec(Annotated[TemplateOrder, Field(discriminator="kind")])


class Confinement(Value):
    """A template's first message: the confinement that its workers get."""

    kind: Literal["confinement"] = "confinement"
    landlock_abi: int
    namespaces: bool


class Spawned(Value):
    kind: Literal["spawned"] = "spawned"
    pid: int


class Reaped(Value):
    kind: Literal["reaped"] = "reaped"
    code: int
    """The exit status, or the negated signal number."""


class Unable(Value):
    kind: Literal["unable"] = "unable"
    reason: str


TemplateReply = Confinement | Spawned | Reaped | Unable
TEMPLATE_REPLIES: Codec[TemplateReply] = Codec(Annotated[TemplateReply, Field(discriminator="kind")])
