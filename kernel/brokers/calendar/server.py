"""Requests to a calendar's server.

A credential goes only to the configured host and the hosts beneath it. No reply or error that leaves here
holds the credential as it was sent, or a feed's URL.
"""

import base64
from dataclasses import dataclass
from urllib.parse import urljoin

import trio

from lockgate.capabilities.credentials import MASK
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.http import Headers
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.secrets import SHORTEST_STRUCK
from lockgate.workers.policy.calendars import Calendar, feed_url
from lockgate.workers.policy.parts import Secret

MAX_CALENDAR = 32 * 1024 * 1024
MAX_REPLY = 1024 * 1024
MAX_REDIRECTS = 5
SECONDS = 30
XML = {"content-type": "application/xml; charset=utf-8"}

# A neighbouring name may be a stranger's, as under co.uk or a dynamic DNS service, so none is trusted
# unless it is listed here. iCloud keeps each account on a host such as p42-caldav.icloud.com.
_DOMAINS = {"caldav.icloud.com": "icloud.com"}


@dataclass(frozen=True)
class Answer:
    url: Url
    status: int
    etag: str | None
    location: str | None
    data: bytes


@dataclass(frozen=True, repr=False)
class Server:
    kernel: Kernel
    name: str
    entry: Calendar
    url: Url
    credential: Headers
    hidden: str
    """The spelling of its secret that goes over the wire."""

    @classmethod
    async def of(cls, kernel: Kernel, name: str, entry: Calendar) -> "Server":
        if entry.caldav is None:
            assert entry.url is not None
            url = await _feed(kernel, name, entry.url)
            return cls(kernel, name, entry, url, {}, url.target[1:])
        secret = entry.password or entry.token
        assert secret is not None
        scheme, key = "Bearer", await _secret(kernel, name, secret)
        if entry.user is not None:
            scheme, key = "Basic", base64.b64encode(f"{entry.user}:{key}".encode()).decode()
        return cls(kernel, name, entry, entry.caldav, {"authorization": f"{scheme} {key}"}, key.rstrip("="))

    async def ask(self, method: str, url: Url, headers: Headers, data: bytes = b"", most: int = MAX_REPLY) -> Answer:
        """One request, never repeated."""
        assert within(url, self.url)
        try:
            with trio.fail_after(SECONDS):
                answer = await self._exchange(method, url, headers, data, most)
        except trio.TooSlowError:
            raise Refuse("unreachable", f"The calendar {self.name}: no full answer within {SECONDS} s.") from None
        except Refuse as error:
            reason = str(error) if self.entry.caldav else str(error).replace(url.authority, "its server")
            raise type(error)(error.cause, f"The calendar {self.name}: {reason}.") from None
        return answer

    async def follow(self, method: str, url: Url, headers: Headers, data: bytes = b"", most: int = MAX_REPLY) -> Answer:
        """For a request that changes nothing."""
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self.ask(method, url, headers, data, most)
            if answer.status not in (301, 302, 303, 307, 308) or answer.location is None:
                return answer
            url = self.link(url, answer.location)
        raise self.fault(f"it redirects more than {MAX_REDIRECTS} times")

    def link(self, base: Url, reference: str) -> Url:
        try:
            url = Url.parse(urljoin(str(base), reference.strip()))
        except ValueError:
            raise self.fault("its server points to something that is not a URL") from None
        if not within(url, self.url):
            place = self._struck(url.origin.encode()).decode() if self.entry.caldav else "another host"
            raise self.fault(
                f"its server points to {place}, which was not asked; if you trust it, put it in the policy"
            )
        return url

    def expect(self, answer: Answer, *statuses: int) -> Answer:
        if answer.status in statuses:
            return answer
        if answer.status == 401 and self.entry.caldav:
            for secret in self.entry.secrets():
                self.kernel.secrets.expire(secret)
            what = "token" if self.entry.token else "user or password"
            raise self.fault(f"its server rejected the {what} under [calendars.{self.name}]")
        if answer.status == 412:
            raise self.fault("the event has just been changed by someone else; read it again")
        raise self.fault(f"its server answered HTTP {answer.status}")

    def fault(self, why: str) -> Refuse:
        return Refuse("failed", f"The calendar {self.name}: {why}.")

    async def _exchange(self, method: str, url: Url, headers: Headers, data: bytes, most: int) -> Answer:
        body = await self.kernel.http.send(method, url, headers | self.credential, data)
        content, last = bytearray(), False
        try:
            while not last:
                piece, last = await body.read()
                content += piece
                if len(content) > most:
                    raise Refuse("failed", f"the answer is over the limit of {most // 2**20} MiB")
        finally:
            with trio.move_on_after(5, shield=True):
                await body.close()
        etag, location = body.headers.get("etag"), body.headers.get("location")
        return Answer(url, body.status, etag, location, self._struck(bytes(content)))

    def _struck(self, data: bytes) -> bytes:
        if self.entry.user is None and len(self.hidden) < SHORTEST_STRUCK:
            return data
        return data.replace(self.hidden.encode(), MASK.encode())


def within(url: Url, configured: Url) -> bool:
    if url.origin == configured.origin:
        return True
    domain = _DOMAINS.get(configured.host, configured.host)
    return url.scheme == "https" and url.port == configured.port and url.host.endswith(f".{domain}")


async def _feed(kernel: Kernel, name: str, source: Url | Secret) -> Url:
    try:
        return source if isinstance(source, Url) else feed_url(await _secret(kernel, name, source))
    except ValueError as error:
        raise Refuse("failed", f"The calendar {name}: its url {error}.") from None


async def _secret(kernel: Kernel, name: str, secret: Secret) -> str:
    try:
        return await kernel.secrets.get(secret, kernel.policy.folder)
    except Failure as error:
        raise Refuse("failed", f"The calendar {name}: {error}.") from None
