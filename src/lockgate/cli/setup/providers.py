"""The published settings of the mail providers that `lockgate init` knows. Each logs in by the whole address."""

from dataclasses import dataclass
from urllib.parse import quote

from lockgate.cli.setup.additions import Table


@dataclass(frozen=True)
class Provider:
    title: str
    domains: tuple[str, ...]
    imap: str
    smtp: str
    caldav: str | None
    """It takes only OAuth where the provider has that, and `{address}` stands for the account's."""
    app_password: str | None
    """Where to get one. None where passwords are not taken."""
    oauth: str | None = None
    """Its `provider` in the policy's `oauth` key."""
    registration: str = ""
    """How to get a client id."""
    feed: str | None = None
    """Where to find the calendar's secret address."""

    def login(self, client_id: str) -> Table:
        assert self.oauth is not None
        return {"oauth": {"provider": self.oauth, "client_id": client_id}}

    def calendar(self, address: str, login: Table) -> str | None:
        """Its URL, if that login opens it."""
        opens = self.caldav is not None and (self.oauth is not None) == ("oauth" in login)
        return str(self.caldav).format(address=quote(address, "@")) if opens else None


PROVIDERS = {
    "gmail": Provider(
        title="Gmail",
        domains=("gmail.com", "googlemail.com"),
        imap="imaps://imap.gmail.com:993",
        smtp="smtps://smtp.gmail.com:465",
        caldav="https://apidata.googleusercontent.com/caldav/v2/{address}/events/",
        app_password="Turn on 2-Step Verification, then make one at https://myaccount.google.com/apppasswords",
        oauth="google",
        registration='Make an OAuth client of the type "Desktop app" at https://console.cloud.google.com/.',
        feed='In the calendar\'s settings, copy "Secret address in iCal format".',
    ),
    "fastmail": Provider(
        title="Fastmail",
        domains=("fastmail.com", "fastmail.fm"),
        imap="imaps://imap.fastmail.com:993",
        smtp="smtps://smtp.fastmail.com:465",
        caldav="https://caldav.fastmail.com/",
        app_password="Make one under Settings, Privacy & Security, with access to Mail, Contacts & Calendars.",
    ),
    "icloud": Provider(
        title="iCloud",
        domains=("icloud.com", "me.com", "mac.com"),
        imap="imaps://imap.mail.me.com:993",
        smtp="smtp://smtp.mail.me.com:587",
        caldav="https://caldav.icloud.com/",
        app_password="Make one at https://appleid.apple.com, under Sign-In and Security, App-Specific Passwords.",
    ),
    "outlook": Provider(
        title="Outlook",
        domains=("outlook.com", "hotmail.com", "live.com", "msn.com", "hotmail.co.uk", "hotmail.fr", "outlook.de"),
        imap="imaps://outlook.office365.com:993",
        smtp="smtp://smtp-mail.outlook.com:587",
        caldav=None,
        app_password=None,
        oauth="microsoft",
        registration="Register a desktop app at https://entra.microsoft.com/, with the redirect URI http://localhost.",
        feed="In the calendar's settings, under Shared calendars, publish it and copy the ICS link.",
    ),
}
OTHER = "other"


def provider_of(address: str, imap: object = None) -> str:
    """By the address's domain, or by the IMAP server that the policy already has for it."""
    domain, host = address.rpartition("@")[2], _host(str(imap))
    return next((name for name, one in PROVIDERS.items() if domain in one.domains or host == _host(one.imap)), OTHER)


def _host(url: str) -> str:
    return url.partition("://")[2].rpartition("@")[2].partition(":")[0].rstrip("/").lower()
