"""Handles to a URL and to a service. The kernel makes the request, and adds any credential."""

import contextlib
import io
import json as jsonlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from email.message import Message
from typing import Any, TypedDict, Unpack, cast
from urllib.parse import quote, urlencode

from pydantic import ValidationError
from pydantic_core import to_json

from lockgate.capabilities import replies
from lockgate.capabilities.requests import CallService, Fetch
from lockgate.capabilities.scopes import ServiceScope, UrlScope
from lockgate.capabilities.values import first_fault
from lockgate.workers.handles import Handle, Link, Stream
from lockgate.workers.text import as_text, codec_for

_LEFT_UNQUOTED = "/?&=%:@!$'()*+,;"


class Headers(Mapping[str, str]):
    """Names match in any case. A repeated header's values are joined with commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, str] = {}
        for name, value in pairs:
            self._values[name] = f"{self._values[name]}, {value}" if name in self._values else value

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True)
class Response:
    """A whole response. An HTTP error is a response too: look at `status`."""

    status: int
    headers: Mapping[str, str]
    url: str
    """Where the redirects ended."""
    content: bytes = field(repr=False)

    @property
    def charset(self) -> str | None:
        """The charset that the Content-Type header names."""
        message = Message()
        message["content-type"] = self.headers.get("content-type", "")
        return message.get_content_charset()

    @property
    def text(self) -> str:
        return self.decode(self.charset)

    def decode(self, charset: str | None) -> str:
        """The content in `charset`, or decoded like a file if that is None or unknown."""
        if (codec := codec_for(charset)) is not None:
            with contextlib.suppress(LookupError, ValueError):
                return self.content.decode(codec, "replace").removeprefix("\ufeff")
        return as_text(io.BytesIO(self.content)).read()

    def json(self) -> Any:
        return jsonlib.loads(self.text)


def _receive(link: Link, head: replies.Response) -> Response:
    with link.stream(head.stream) as body:
        return Response(head.status, Headers(head.headers), head.url, body.readall())


class Url(Handle):
    hint = "An http or https URL."
    kind = "url"

    @property
    def url(self) -> str:
        return cast(UrlScope, self._lent.scope).url

    def get(self) -> Response:
        with Stream(self._link, self._link.ask(Fetch(handle=self.token), replies.Chunk)) as answer:
            head, _, content = answer.readall().partition(b"\n")
        url, status, headers = jsonlib.loads(head)
        return Response(status, Headers(headers), url, content)


class Options(TypedDict, total=False):
    params: Mapping[str, object] | None
    json: object
    content: bytes | str | None
    headers: Mapping[str, str] | None


class Service(Handle):
    """A service from the policy: `Annotated[Service, "weather"]`, then any endpoints ("GET /v1/*")."""

    kind = "service"
    takes = "nothing"

    @property
    def endpoints(self) -> tuple[str, ...]:
        return cast(ServiceScope, self._lent.scope).allow

    def get(self, path: str, **options: Unpack[Options]) -> Response:
        return self.request("GET", path, **options)

    def post(self, path: str, **options: Unpack[Options]) -> Response:
        return self.request("POST", path, **options)

    def put(self, path: str, **options: Unpack[Options]) -> Response:
        return self.request("PUT", path, **options)

    def patch(self, path: str, **options: Unpack[Options]) -> Response:
        return self.request("PATCH", path, **options)

    def delete(self, path: str, **options: Unpack[Options]) -> Response:
        return self.request("DELETE", path, **options)

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        json: object = None,
        content: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """One request to `path`, below the service's URL. A parameter that is None is left out."""
        if json is not None and content is not None:
            raise ValueError("give json or content, not both")
        sent = {name.lower(): value for name, value in (headers or {}).items()}
        if json is not None:
            content = to_json(json)
            sent.setdefault("content-type", "application/json")
        body = content.encode() if isinstance(content, str) else bytes(content or b"")
        # Checked before anything is staged, or the staged bytes would join the next request.
        request = self._checked(method.upper(), _target(path, params or {}), sent)
        with self._link.lock:
            head = self._link.ask(request.model_copy(update={"data": self._link.stage(body)}), replies.Response)
        return _receive(self._link, head)

    def _checked(self, method: str, target: str, headers: dict[str, str]) -> CallService:
        fields = {"handle": self.token, "method": method, "target": target, "headers": tuple(headers.items())}
        try:
            return CallService.model_validate(fields)
        except ValidationError as error:
            raise ValueError(f"a bad request to {self.name} ({first_fault(error)})") from None


def _target(path: str, params: Mapping[str, object]) -> str:
    target = quote(path if path.startswith("/") else f"/{path}", safe=_LEFT_UNQUOTED)
    given = {name: value for name, value in params.items() if value is not None}
    spelled = {name: str(value).lower() if isinstance(value, bool) else value for name, value in given.items()}
    if query := urlencode(spelled, doseq=True):
        return f"{target}{'&' if '?' in target else '?'}{query}"
    return target
