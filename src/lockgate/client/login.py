"""Gets the tokens of one `oauth` key, by the authorisation code flow with PKCE, and stores them for the kernel.

The MCP SDK takes each step. Its requests go out through the kernel, and so through the policy's proxy.
"""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qsl

import httpx2
from mcp.client import oauth

from lockgate.capabilities.control import Reported, Try
from lockgate.capabilities.oauth import OAuthSettings
from lockgate.capabilities.stored.tokens import Tokens
from lockgate.capabilities.suggestions import suggestion
from lockgate.client.connection import Connection, LockgateError, UsageError, first_part

Authorise = Callable[[oauth.PendingAuthorization], Awaitable[str]]
"""Has the person allow it, and gives the address to which their browser was then sent."""

_OF_THE_CODE = ("code", "code_verifier", "redirect_uri")
_SENT_ON = ("accept", "authorization", "content-type", "mcp-method", "mcp-protocol-version")


@dataclass(frozen=True)
class _Provider:
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    scopes: dict[str, tuple[str, ...]]
    parameters: dict[str, str]
    redirect_host: str


_MICROSOFT = "https://login.microsoftonline.com/common"
PROVIDERS = {
    "google": _Provider(
        "https://accounts.google.com",
        "https://accounts.google.com/o/oauth2/v2/auth",
        "https://oauth2.googleapis.com/token",
        {"mailbox": ("https://mail.google.com/",), "calendar": ("https://www.googleapis.com/auth/calendar",)},
        # Without both, only the first login gets a refresh token.
        {"access_type": "offline", "prompt": "consent"},
        "127.0.0.1",
    ),
    "microsoft": _Provider(
        f"{_MICROSOFT}/v2.0",
        f"{_MICROSOFT}/oauth2/v2.0/authorize",
        f"{_MICROSOFT}/oauth2/v2.0/token",
        {
            "mailbox": (
                "https://outlook.office.com/IMAP.AccessAsUser.All",
                "https://outlook.office.com/SMTP.Send",
                "offline_access",
            )
        },
        # Asking for consent again fails where only an administrator may give it.
        {"prompt": "select_account"},
        "localhost",
    ),
}


class _ThroughKernel(httpx2.AsyncBaseTransport):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.last: tuple[dict[str, str], str] = {}, ""
        """The headers and body of the latest request."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in _SENT_ON}
        self.last = headers, (data := (await request.aread()).decode())
        order = json.dumps({"method": request.method, "headers": headers, "data": data})
        report = await self._connection.one(Try(what="login", about=str(request.url), order=order), Reported)
        status, pairs, text = json.loads(first_part(report))
        return httpx2.Response(status, headers=[(name, value.encode()) for name, value in pairs], content=text.encode())


class Login:
    def __init__(self, connection: Connection, state: str, name: str, servers: str, settings: OAuthSettings) -> None:
        self.name, self.servers, self.settings = name, servers, settings
        self._transport, self._path = _ThroughKernel(connection), _path(state, name)
        self._provider = PROVIDERS.get(settings.provider or "")

    @classmethod
    async def named(cls, connection: Connection, state: str, name: str) -> "Login":
        table = await connection.table()
        if name not in table.oauth:
            if name in table.resources or not table.oauth:
                raise UsageError(f"the policy has no `oauth` key for {name!r}; docs/accounts.md says how to add one")
            raise UsageError(f"the policy has no login named {name!r}{suggestion(name, list(table.oauth))}")
        servers = dict(secret.login for secret in table.secrets if secret.login)[name]
        return cls(connection, state, name, servers, OAuthSettings.model_validate_json(json.dumps(table.oauth[name])))

    async def make(self, port: int, client_secret: str | None, authorise: Authorise) -> Tokens:
        """The browser is sent back to `port` on loopback. Tokens from before stay until there are new ones."""
        try:
            tokens = self._stored(await self._authorised(port, client_secret, authorise), client_secret)
        except oauth.PreRegistrationRequiredError as error:
            raise LockgateError(
                f"{error.issuer} registers no client by itself; register one there, and give its client_id and "
                f"issuer under [mcp.{self.name}.oauth]"
            ) from None
        except oauth.OAuthError as error:
            # The SDK's further sentences are advice for a programmer.
            reason = str(error).partition(". ")[0] + (f" ({error.description[:300]})" if error.description else "")
            advice = "; if the client has a secret, give --client-secret" * (error.reason == "client_rejected")
            raise LockgateError(f"the login failed: {reason}{advice}") from None
        with _locked(self._path):
            tokens.save(self._path)
        return tokens

    def earlier_client_secret(self) -> str | None:
        """Only for the same client at the same provider, whose token endpoint is fixed."""
        with contextlib.suppress(OSError, ValueError):
            old = Tokens.model_validate_json(Path(self._path).read_bytes())
            same_client = old.form.get("client_id") == self.settings.client_id
            if same_client and self._provider is not None and old.token_url == self._provider.token_endpoint:
                return old.client_secret or None
        return None

    async def _authorised(self, port: int, client_secret: str | None, authorise: Authorise) -> oauth.Tokens:
        steps, given, provider = oauth.OAuthSteps(), self.settings, self._provider
        issuer, of_account = provider.issuer if provider else given.issuer, given.kind != "mcp"
        client = None
        if given.client_id is not None and issuer is not None:
            method = "client_secret_post" if provider else None
            client = oauth.RegisteredClient(
                issuer=issuer, client_id=given.client_id, client_secret=client_secret, token_endpoint_auth_method=method
            )
        # A server that chooses its own issuer gets a path for each, so that one cannot pass off another's code.
        path = "/" if client else "/{issuer_hash}/callback"
        settings = oauth.ServerSettings(
            client=client,
            issuer=issuer,
            scopes=provider.scopes.get(given.kind) if provider and given.scopes is None else given.scopes,
            redirect_uri=f"http://{provider.redirect_host if provider else '127.0.0.1'}:{port}{path}",
            allow_fixed_redirect_uri=client is not None,
            assume_pkce_support=of_account,
            # Only MCP names a resource, and Microsoft refuses a request that does.
            authorization_params={"resource": None, "login_hint": given.user} if of_account else {},
            token_params={"resource": None} if of_account else {},
        )
        context = oauth.StepContext(
            server_url=given.server_url or issuer or "",
            settings=settings,
            client_name="Lockgate",
            http_client_factory=lambda: httpx2.AsyncClient(transport=self._transport, trust_env=False),
        )
        if provider is None:
            found = await steps.discover(context)
        else:
            server = oauth.AuthorizationServerMetadata(
                issuer=provider.issuer,
                authorization_endpoint=provider.authorization_endpoint,
                token_endpoint=provider.token_endpoint,
            )
            found = oauth.Discovery(authorization_server=server, resource=provider.issuer)
            parameters = {**settings.authorization_params, **provider.parameters}
            context = replace(context, settings=replace(settings, authorization_params=parameters))
        scopes = await steps.select_scopes(context, found)
        client = await steps.get_client(context, found, scopes)
        pending = await steps.start_authorization(context, found, client, scopes)
        return await steps.finish_authorization(context, pending, await authorise(pending))

    def _stored(self, new: oauth.Tokens, client_secret: str | None) -> Tokens:
        """A refresh names the client and the resource just as the request did that the server has accepted."""
        headers, data = self._transport.last
        form = {name: value for name, value in parse_qsl(data) if name not in _OF_THE_CODE}
        lifetime = 3_600 if new.expires_at is None else new.expires_at - new.issued_at
        return Tokens(
            servers=self.servers,
            token_url=new.authorization_server.token_endpoint,
            form=form | {"grant_type": "refresh_token"},
            headers=headers,
            client_secret=client_secret or (new.client and new.client.client_secret) or "",
            access_token=new.access_token,
            refresh_token=new.refresh_token or "",
            # A token that cannot be refreshed is used until its server rejects it.
            refresh_at=time.time() + 0.9 * lifetime if new.refresh_token else 1e18,
        )


def forget(state: str, name: str) -> bool:
    """Whether there were tokens. The policy need no longer name them."""
    if os.sep in name or not os.path.exists(path := _path(state, name)):
        return False
    with _locked(path):
        for one in (path, f"{path}.new"):
            Path(one).unlink(missing_ok=True)
    return True


def _path(state: str, name: str) -> str:
    return os.path.join(state, "logins", f"{name}.json")


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """A kernel that is refreshing would otherwise put its tokens over these."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(f"{path}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
