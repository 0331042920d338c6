"""How a driver uses a connection. The kernel holds the socket, and passes the bytes on without reading them."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Data
from lockgate.capabilities.urls import MAX_URL
from lockgate.capabilities.values import Value


class Dial(Value):
    """Connect to a URL's host and port, if the gate allows it, in place of any earlier connection. Reply: `Done`."""

    kind: Literal["dial"] = "dial"
    url: Annotated[str, Field(max_length=MAX_URL)]


class Send(Value):
    """Write to the connection. Reply: `Done`."""

    kind: Literal["send"] = "send"
    data: Data


class Receive(Value):
    """Wait for bytes from the connection. Reply: `Chunk`, empty and last once the peer has closed it."""

    kind: Literal["receive"] = "receive"
