"""What all handles share: a token that the kernel honours, narrowing, and streams of bytes."""

import io
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NoReturn, Self

from lockgate.capabilities.orders import Lent
from lockgate.capabilities.replies import Chunk, Done, Narrowed
from lockgate.capabilities.requests import Close, Narrow, Read, Request
from lockgate.capabilities.scopes import Scope
from lockgate.workers.channel import Channel, Expected, Refusal
from lockgate.workers.errors import natural


class Link:
    """A call's channel as its handles use it: a refusal is raised as its natural exception."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._abandoned: list[int] = []
        self.lock = channel.lock

    def ask(self, request: Request, expected: type[Expected]) -> Expected:
        try:
            with self.lock:
                while self._abandoned:
                    self._channel.ask(Close(stream=self._abandoned.pop()), Done)
                return self._channel.ask(request, expected)
        except Refusal as refusal:
            raise natural(refusal) from refusal

    def ask_ahead(self, request: Request, expected: type[Expected]) -> Callable[[], Expected]:
        """What it returns raises a `Refusal` as it is."""
        return self._channel.ask_ahead(request, expected)

    def stage(self, data: bytes) -> bytes:
        try:
            return self._channel.stage(data)
        except Refusal as refusal:
            raise natural(refusal) from refusal

    def stream(self, number: int) -> "Stream":
        """One that the kernel has opened, and of which nothing has been read."""
        return Stream(self, Chunk(stream=number, data=b"", last=False))

    def abandon(self, stream: int) -> None:
        """Close a stream before the next request.

        The garbage collector closes files too, and may run between a request and its reply.
        """
        self._abandoned.append(stream)


class Stream(io.RawIOBase):
    """One of the kernel's streams as a raw file, holding one chunk at a time."""

    def __init__(self, link: Link, first: Chunk, *, ahead: bool = False) -> None:
        """With `ahead`, from the second chunk on, the kernel reads the next while this one is used."""
        self._ahead = ahead
        self._next: Callable[[], Chunk] | None = None
        self._link = link
        self._number = first.stream
        self._unread = memoryview(first.data)
        self._open = not first.last
        self._failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread and self._open:
            self._advance()
        if self._failure:
            # Raised on every read, so that a stream cut short never looks complete.
            raise self._failure
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def close(self) -> None:
        if self._open:
            self._open = False
            self._link.abandon(self._number)
        super().close()

    def _advance(self) -> None:
        request = Read(stream=self._number, plain=True)
        try:
            chunk = self._next() if self._next else self._link.ask(request, Chunk)
            self._next = self._link.ask_ahead(request, Chunk) if self._ahead and not chunk.last else None
        except Refusal as refusal:
            self._open, self._failure = False, natural(refusal)
        except OSError as error:
            self._open, self._failure = False, error
        else:
            self._open, self._unread = not chunk.last, memoryview(chunk.data)


class Handle:
    """Authority over one thing, until the call ends."""

    hint: ClassVar[str] = ""
    """Describes the parameter to the model, where the tool does not."""
    kind: ClassVar[str]
    access: ClassVar[str] = "read"
    """What it declares in a manifest."""
    takes: ClassVar[Literal["name", "names", "name or nothing", "nothing"]] = "name"
    """The model's argument. With "names", `gather` makes one handle of them all."""

    def __init__(self, link: Link, lent: Lent) -> None:
        self._link = link
        self._lent = lent

    @classmethod
    def gather(cls, link: Link, lent: tuple[Lent, ...]) -> Self:
        raise NotImplementedError

    @classmethod
    def default(cls, name: str) -> Self:
        """A parameter's default: `path: Folder = Folder.default(".")`. It is decided like any argument."""
        return name  # type: ignore[return-value]  # Only the manifest reads it; the tool gets a handle.

    @property
    def token(self) -> str:
        """The signed handle, which is worthless outside this call."""
        return self._lent.handle

    @property
    def name(self) -> str:
        """The thing as the caller spelled it."""
        return self._lent.name

    def narrow(self, *, seconds: float | None = None, uses: int | None = None, size: int | None = None) -> Self:
        """A handle with a shorter life, fewer uses or fewer bytes."""
        return type(self)(self._link, self._narrowed(None, seconds, uses, size))

    def _narrowed(
        self, scope: Scope | None, seconds: float | None, uses: int | None, size: int | None, name: str = ""
    ) -> Lent:
        request = Narrow(handle=self.token, scope=scope, seconds=seconds, uses=uses, size=size)
        token = self._link.ask(request, Narrowed).handle
        return Lent(handle=token, scope=scope or self._lent.scope, name=name or self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> NoReturn:
        name = cls.__name__
        raise TypeError(f"a {name} must be a parameter of its own: {name}, {name} | None or list[{name}]")
