"""Compiles each `oauth` key: to the secret that the kernel looks up, and the settings that `lockgate login` reads.

A secret says who gets its token. The kernel uses only tokens that were stored with the same words, so those words hold
all that decides where a token goes, and changing how they are spelled would log everyone out.
"""

from typing import Literal

from lockgate.capabilities.dav import encrypted
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.oauth import OAuthSettings
from lockgate.capabilities.policy import Secret
from lockgate.workers.policy.accounts import Mail
from lockgate.workers.policy.calendars import Calendar
from lockgate.workers.policy.oauth import OAuth
from lockgate.workers.policy.schema import Document
from lockgate.workers.policy.servers import Mcp


def mail_login(name: str, account: Mail) -> Secret | None:
    if account.oauth is None:
        return None
    servers = [one for one in (account.imap, account.smtp) if one]
    words = [f"{one} with {account.security(one)} as {one.user or account.address}" for one in servers]
    words += [f"trusting {account.ca_file}"] if account.ca_file else []
    return Secret(login=(name, ", ".join(words)))


def calendar_login(name: str, calendar: Calendar) -> Secret | None:
    return Secret(login=(name, calendar.caldav.origin)) if calendar.oauth and calendar.caldav else None


def server_login(name: str, server: Mcp) -> Secret | None:
    return Secret(login=(name, _without_query(name, server))) if server.oauth else None


def login_settings(document: Document) -> dict[str, JsonObject]:
    return {
        **{name: _settings("mailbox", one.oauth, user=one.address) for name, one in document.mail.items() if one.oauth},
        **{name: _settings("calendar", one.oauth) for name, one in document.calendars.items() if one.oauth},
        **{
            name: _settings("mcp", one.oauth, url=_without_query(name, one))
            for name, one in document.mcp.items()
            if one.oauth
        },
    }


def _without_query(name: str, server: Mcp) -> str:
    """A query may hold a key."""
    assert server.url is not None
    try:
        return str(encrypted(server.url)).partition("?")[0]
    except ValueError as error:
        raise ValueError(f"mcp.{name}.url: with oauth it {error}") from None


def _settings(
    kind: Literal["mailbox", "calendar", "mcp"], oauth: OAuth, user: str | None = None, url: str | None = None
) -> JsonObject:
    settings = OAuthSettings(
        kind=kind,
        provider=oauth.provider,
        issuer=oauth.issuer,
        client_id=oauth.client_id,
        scopes=None if oauth.scopes is None else tuple(oauth.scopes),
        user=user,
        server_url=url,
    )
    return settings.model_dump(mode="json")
