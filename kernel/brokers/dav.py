"""Requests to a calendar's server or feed. No answer or error that leaves here holds a feed's URL."""

from dataclasses import dataclass
from urllib.parse import urljoin

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.policy import Endpoint
from lockgate.capabilities.replies import Cause
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.http import Headers, Http
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import SHORTEST_STRUCK, Secrets
from lockgate.kernel.sources import Source

MAX_ANSWER, MAX_REDIRECTS, SECONDS = 32 * 1024 * 1024, 5, 30
# Servers alter the ETag of what they compress, and it then matches nothing.
UNCOMPRESSED = {"accept-encoding": "identity"}


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    etag: str | None
    data: bytes


@dataclass(frozen=True, repr=False)
class Server:
    http: Http
    name: str
    url: Url
    endpoint: Endpoint
    """A feed's has no key."""

    async def ask(self, permit: Permit, method: str, url: Url, headers: Headers, data: bytes = b"") -> Answer:
        try:
            with trio.fail_after(SECONDS):
                answer = await self._follow(permit, method, url, headers, data)
        except trio.TooSlowError:
            raise Refuse("unreachable", f"The calendar {self.name}: no full answer within {SECONDS} s.") from None
        except Refuse as error:
            reason = str(error) if self.endpoint.key else str(error).replace(url.authority, "its server")
            raise type(error)(error.cause, f"The calendar {self.name}: {reason}.") from None
        if self.endpoint.key is not None:
            return answer
        path = url.target[1:].encode()
        data = answer.data.replace(path, MASK.encode()) if len(path) >= SHORTEST_STRUCK else answer.data
        return Answer("", answer.status, None, data)

    async def get(self, permit: Permit, url: Url) -> Answer | None:
        answer = await self.ask(permit, "GET", url, UNCOMPRESSED)
        if answer.status not in (200, 404, 410):
            raise self.fault(answer.status)
        return answer if answer.status == 200 else None

    async def replace(self, permit: Permit, url: Url, old: Answer | None, data: bytes) -> None:
        """Put `data` in the place of exactly `old`. No data deletes it."""
        headers = {"if-none-match": "*"} if old is None else {"if-match": old.etag or '""'}
        headers |= {"content-type": "text/calendar; charset=utf-8"} if data else {}
        status = (await self.ask(permit, "PUT" if data else "DELETE", url, headers, data)).status
        if status not in (200, 201, 204):
            # A gateway may give up on a write that the server goes on to make.
            raise self.fault(status, "unreachable" if status >= 500 else "failed")

    def fault(self, status: int, cause: Cause = "failed") -> Refuse:
        changed = "the event has just been changed by someone else; read it again"
        why = changed if status == 412 else f"its server answered HTTP {status}"
        return Refuse(cause, f"The calendar {self.name}: {why}.")

    async def _follow(self, permit: Permit, method: str, url: Url, headers: Headers, data: bytes) -> Answer:
        for _ in range(MAX_REDIRECTS + 1):
            if not self.endpoint.owns(url):
                place = url.origin if self.endpoint.key else "another host"
                advice = "if you trust it, put it in the policy"
                raise Refuse("failed", f"its server points to {place}, which was not asked; {advice}")
            body = await self.http.request(permit, method, url, headers, data)
            content = await Source(body.read, body.close).whole(MAX_ANSWER)
            if body.status == 401 and self.endpoint.key:
                what = "user or password" if self.endpoint.name else "token"
                raise Refuse("failed", f"its server rejected the {what} under [calendars.{self.name}]")
            moved = body.status in (301, 302, 303, 307, 308) and "location" in body.headers
            if not moved or method in ("PUT", "DELETE"):
                return Answer(str(url), body.status, body.headers.get("etag"), content)
            try:
                url = Url.parse(urljoin(str(url), body.headers["location"].strip()))
            except ValueError:
                raise Refuse("failed", "its server points to something that is not a URL") from None
        raise Refuse("failed", f"it redirects more than {MAX_REDIRECTS} times")


async def server_of(permit: Permit, http: Http, secrets: Secrets) -> Server:
    try:
        endpoint = await http.endpoint(permit)
        if endpoint.key is not None:
            await secrets.get(endpoint.key, permit.grant.table.folder)
    except (Failure, ValueError) as error:
        reason = error if isinstance(error, Failure) else f"its url {error}"
        raise Refuse("failed", f"The calendar {permit.name}: {reason}.") from None
    assert isinstance(endpoint.url, Url)
    return Server(http, permit.name, endpoint.url, endpoint)
