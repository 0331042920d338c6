"""One HTTP request to an endpoint of the policy, with no redirect or cookie, and no retry but with a renewed token.

This is the only place that adds a credential to a request. It goes only to its endpoint's origin, and only into the
header, query parameter or part of the path that is meant for it, since a server may store or repeat any other part.
"""

import base64
import contextlib
import fcntl
import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote_plus, urlencode

import h11
import trio

from lockgate import __version__
from lockgate.capabilities.dav import feed_url
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.policy import Endpoint, Secret
from lockgate.capabilities.replies import Response
from lockgate.capabilities.stored.tokens import Tokens
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.dial import NotConnected as NotConnected
from lockgate.kernel.brokers.pool import HttpConnection, Pool, tls_context
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import SHORTEST_STRUCK, Secrets
from lockgate.kernel.sources import Source

LOGIN_SECONDS, MAX_LOGIN_ANSWER = 20, 1024 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# A cookie could be a credential in its own right, and the others describe the body before it was inflated.
_HIDDEN_HEADERS = ("set-cookie", "content-encoding", "content-length", "transfer-encoding")
_MISSING = "the service's key is missing"

Headers = dict[str, str]


class Body:
    """A response. The kernel inflates it, because secrets cannot be struck from compressed bytes."""

    def __init__(self, url: Url, response: h11.Response, over: HttpConnection, pool: Pool, secrets: Secrets) -> None:
        self._pairs = [(name.decode(), value.decode(errors="replace")) for name, value in response.headers]
        self.status, self.headers = response.status_code, dict(self._pairs)
        self._url, self._pool, self._secrets = url, pool, secrets
        self._over: HttpConnection | None = over
        self._encoding = ",".join(value for name, value in self._pairs if name == "content-encoding").lower()
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def head(self, stream: int, url: str = "") -> Response:
        """For a worker. `stream` is from `Job.add`, which strikes secrets from the rest."""
        strike = self._secrets.strike
        shown = ((name, value) for name, value in self._pairs if name not in _HIDDEN_HEADERS)
        headers = tuple((strike(name), strike(value)) for name, value in shown)
        return Response(url=strike(url), status=self.status, headers=headers, stream=stream)

    async def read(self) -> tuple[bytes, bool]:
        with _reported(self._url):
            data = self._inflater.unconsumed_tail or (await self._over.read() if self._over else b"")
            if self._encoding in ("", "identity"):
                return data, not data
            if self._encoding not in ("gzip", "x-gzip", "deflate"):
                raise Refuse("failed", f"{self._url.authority} used a compression that was not offered")
            return self._inflater.decompress(data, CHUNK), not data or self._inflater.eof

    async def close(self) -> None:
        if self._over is not None:
            self._pool.give_back(self._over)
        self._over = None


class Http:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._pool = Pool()

    async def prepare(self, endpoint: Endpoint, folder: str, missing: str = _MISSING) -> None:
        """Call it before getting a permit, which would otherwise age while the key's command runs."""
        await self._key(endpoint, folder, missing)

    async def endpoint(self, permit: Permit) -> Endpoint:
        """With its URL filled in, where that is a secret. Raises `Failure` or ValueError if it cannot be."""
        if isinstance((endpoint := permit.endpoint).url, Url):
            return endpoint
        url = feed_url(await self._secrets.get(endpoint.url, permit.grant.table.folder))
        return endpoint.model_copy(update={"url": url, "domain": url.host})

    async def request(
        self, permit: Permit, method: str, url: Url, headers: Headers, data: bytes = b"", placeholder: str | None = None
    ) -> Body:
        """Headers' names are in lower case. With a `placeholder`, the key is sent only in its place."""
        endpoint = await self.endpoint(permit)
        if not endpoint.owns(url):
            raise NotConnected("denied", f"{url.origin} is not the origin that the policy names")
        headers = headers | {name.lower(): value for name, value in endpoint.headers}
        if endpoint.key is not None and endpoint.key.login is not None:
            token = None
            for _ in range(2):
                token = await self.token(permit, endpoint.key, rejected=token)
                body = await self._send(permit, method, url, headers | {"authorization": f"Bearer {token}"}, data)
                if body.status != 401:
                    return body
                await body.close()
            raise Refuse("failed", f"{url.authority} rejected its token; run {endpoint.key.origin}")
        key = await self._key(endpoint, permit.grant.table.folder)
        if placeholder is not None:
            url, headers = self._with_key_for(placeholder, endpoint, key, url, headers)
        elif key:
            url, headers = self._with_key(endpoint, key, url, headers)
        body = await self._send(permit, method, url, headers, data)
        if body.status == 401 and endpoint.key is not None:
            self._secrets.expire(endpoint.key)
        return body

    async def token(self, permit: Permit, secret: Secret, rejected: str | None) -> str:
        """It is refreshed if it is near its end or was `rejected`, by one kernel at a time."""
        assert secret.login is not None
        try:
            with open(f"{self._secrets.tokens(*secret.login)[1]}.lock", "a") as lock:
                await trio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)
                tokens, path = self._secrets.tokens(*secret.login)
                if tokens.access_token == rejected or tokens.refresh_at < time.time():
                    with trio.CancelScope(shield=True):  # The answer may hold the only refresh token that still works.
                        (await self._refreshed(permit, tokens, secret.origin)).save(path)
                return await self._secrets.get(secret, "")
        except (Failure, Refuse) as error:
            raise NotConnected(getattr(error, "cause", "failed"), str(error)) from None

    async def plain(self, permit: Permit, method: str, url: str, headers: Headers, data: str) -> tuple[Body, str]:
        with _reported(to := Url.parse(url)), trio.fail_after(LOGIN_SECONDS):
            body = await self._send(permit, method, to, headers | {"connection": "close"}, data.encode())
            return body, (await Source(body.read, body.close).whole(MAX_LOGIN_ANSWER)).decode("utf-8-sig", "replace")

    async def _refreshed(self, permit: Permit, old: Tokens, command: str) -> Tokens:
        if old.refresh_token:
            form = urlencode(old.form | {"refresh_token": old.refresh_token})
            body, text = await self.plain(permit, "POST", old.token_url, old.headers, form)
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                new = {"access_token": (given := json.loads(text))["access_token"]}
                new["refresh_token"] = given.get("refresh_token") or old.refresh_token
                new["refresh_at"] = time.time() + 0.9 * float(given.get("expires_in") or 3_600)
                return Tokens.model_validate(dict(old) | new)
            if body.status not in (400, 401) and (body.status != 200 or '"error"' not in text):
                raise Failure(f"the login cannot be refreshed just now (HTTP {body.status})")
        raise Failure(f"the login has lapsed; run {command}")

    async def _send(self, permit: Permit, method: str, url: Url, headers: Headers, data: bytes) -> Body:
        usual = {"host": url.authority, "user-agent": f"Lockgate/{__version__}", "accept-encoding": "gzip"}
        usual |= {"content-length": str(len(data))} if data or method in ("POST", "PUT", "PATCH") else {}
        with _reported(url), contextlib.ExitStack() as unless_answered:
            lines = [(name.encode(), value.encode()) for name, value in (usual | headers).items()]
            request = h11.Request(method=method, target=url.target, headers=lines)
            unless_answered.callback((over := await self._pool.take(permit, self._secrets, url)).connection.close)
            body = Body(url, await over.ask(request, data), over, self._pool, self._secrets)
            unless_answered.pop_all()
        return body

    def warm(self) -> None:
        """Loads the authorities' certificates, so call it early, while there is something else to wait for."""
        tls_context()

    async def close(self) -> None:
        self._pool.close()

    async def _key(self, endpoint: Endpoint, folder: str, missing: str = _MISSING) -> str:
        try:
            return "" if endpoint.key is None else await self._secrets.get(endpoint.key, folder)
        except Failure as error:
            raise NotConnected("failed", f"{missing}: {error}") from None

    def _with_key(self, endpoint: Endpoint, key: str, url: Url, headers: Headers) -> tuple[Url, Headers]:
        if endpoint.placement == "query":
            pair = f"{quote_plus(endpoint.name)}={quote_plus(key)}"
            return replace(url, target=f"{url.target}{'&' if '?' in url.target else '?'}{pair}"), headers
        if endpoint.placement == "path":
            return replace(url, target=url.target.replace(endpoint.name, quote_plus(key, safe=":"), 1)), headers
        if endpoint.placement == "header":
            return url, headers | {endpoint.name.lower(): key}
        value = self._basic(f"{endpoint.name}:{key}", key) if endpoint.placement == "basic" else f"Bearer {key}"
        return url, headers | {"authorization": value} | ({endpoint.also_in: key} if endpoint.also_in else {})

    def _with_key_for(
        self, placeholder: str, endpoint: Endpoint, key: str, url: Url, headers: Headers
    ) -> tuple[Url, Headers]:
        if endpoint.placement == "query":
            (path, mark, query), name = url.target.partition("?"), quote_plus(endpoint.name)
            parts = (f"{name}={quote_plus(key)}" if one == f"{name}={placeholder}" else one for one in query.split("&"))
            url = replace(url, target=path + mark + "&".join(parts))
        if (name := endpoint.name.lower() if endpoint.placement == "header" else "authorization") not in headers:
            return url, headers
        scheme, _, encoded = headers[name].partition(" ")
        with contextlib.suppress(ValueError):
            if scheme.lower() == "basic" and placeholder in (pair := base64.b64decode(encoded).decode()):
                return url, headers | {name: self._basic(pair.replace(placeholder, key, 1), key)}
        return url, headers | {name: headers[name].replace(placeholder, key, 1)}

    def _basic(self, pair: str, key: str) -> str:
        encoded = base64.b64encode(pair.encode()).decode()
        self._secrets.learn_encoded(key)
        if len(key) < SHORTEST_STRUCK:
            self._secrets.strike_also(encoded.rstrip("="))
        return f"Basic {encoded}"


@contextlib.contextmanager
def _reported(url: Url) -> Iterator[None]:
    try:
        yield
    except (h11.LocalProtocolError, UnicodeError):
        # Their messages quote the request, which may hold a key.
        raise Refuse("failed", f"the request to {url.authority} is not valid HTTP") from None
    except h11.RemoteProtocolError:
        raise Refuse("unreachable", f"the connection to {url.authority} failed: it was cut, or is not HTTP") from None
    except trio.TooSlowError:
        raise Refuse("unreachable", f"the connection to {url.authority} failed: it timed out") from None
    except zlib.error:
        raise Refuse("failed", f"{url.authority} sent a damaged compressed body") from None
