"""A tool's GET of a URL. The kernel decides, dials and relays; a fresh driver, which is told only the URL, speaks HTTP.

Each redirect is decided as a new request.
"""

import os
from typing import Literal

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.handles import BytesSpent, Claims
from lockgate.capabilities.relay import Dial, Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.requests import Fetch, Read
from lockgate.capabilities.scopes import UrlScope
from lockgate.capabilities.urls import Url
from lockgate.kernel import drivers
from lockgate.kernel.brokers.dial import Connection, ForbiddenAddress, dial, parsed
from lockgate.kernel.call import MEBIBYTE, Call

MAX_REDIRECTS = 10


class Fetching(drivers.Driving):
    def __init__(self, call: Call, claims: Claims, url: Url) -> None:
        super().__init__(call, claims, ())
        self.meter = call.meter(claims, claims.scope)
        self._url, self._redirects = url, 0
        self._connection: Connection

    async def connect(self, url: Url, hop: Literal["same", "other"] | None) -> None:
        use = UrlScope(url=str(url))
        permit = await self.call.permit(self.claims, use, hop=hop)
        self.call.has_read(permit.bounds.label)
        try:
            connection = await dial(permit, self.context.kernel.secrets)
        except ForbiddenAddress as refusal:
            raise self.call.stop("address", f"{refusal}.", str(url)) from None
        self.afterwards.callback(connection.close)
        self._connection, self._url, self.meter = connection, url, self.call.meter(self.claims, use)

    async def redirect(self, request: Dial) -> Done:
        self._connection.close()
        self._redirects += 1
        if self._redirects > MAX_REDIRECTS:
            raise Refuse("failed", f"it redirects more than {MAX_REDIRECTS} times")
        url = parsed(request.url)
        # A host that sends the request back to itself, or on to HTTPS, learns nothing new.
        same = url.authority == self._url.authority and url.scheme in (self._url.scheme, "https")
        try:
            await self.connect(url, "same" if same else "other")
        except Refuse as refusal:
            raise Refuse(refusal.cause, f"It redirects to {url}, which was not fetched. {refusal}") from None
        return Done()

    def charge(self, size: int) -> None:
        try:
            self.meter(size)
        except BytesSpent:
            most = self.claims.size
            limit = f"{most:,} bytes" if most % MEBIBYTE else f"{most // MEBIBYTE} MiB"
            raise Refuse("failed", f"The page at {self._url} is too large: a fetch takes at most {limit}.") from None

    async def relay(self, request: Send | Receive) -> Done | Chunk:
        """What arrives is charged once it has been inflated, on its way to the tool."""
        self.meter(len(request.data) if isinstance(request, Send) else 0)
        return await self._connection.relay(request)


DRIVER = drivers.Driver(
    "lockgate.workers.drivers.fetch",
    {Dial: Fetching.redirect, Send: Fetching.relay, Receive: Fetching.relay},
    preload=(os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR", ""),),
)


async def fetch(call: Call, request: Fetch) -> Chunk:
    claims = call.present(request.handle)
    if not isinstance(claims.scope, UrlScope):
        raise call.stop("handle", "That is not a URL's handle.")
    call.check_room()
    job = Fetching(call, claims, url := Url.parse(claims.scope.url))
    source = await drivers.start(DRIVER, job, b"")
    try:
        await job.connect(url, None)
    except BaseException:
        await source.close()
        raise
    return await call.read(Read(stream=call.add(source, job.charge)))
