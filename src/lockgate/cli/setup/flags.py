"""The options of `lockgate init` that add to a policy. One that would have no effect is refused."""

from collections.abc import Mapping
from dataclasses import dataclass

from lockgate.cli.setup.additions import Additions, Table, address_in, client_id_in, server_in, source_in
from lockgate.cli.setup.providers import PROVIDERS, Provider, provider_of
from lockgate.client import UsageError


@dataclass(frozen=True)
class AccountFlags:
    mail: str | None
    provider: str | None
    imap: str | None
    smtp: str | None
    calendar: bool
    caldav: str | None
    user: str | None
    password_from: str | None
    feed_from: str | None
    client_id: str | None

    def add_to(self, additions: Additions) -> None:
        of_mail = {"--provider": self.provider, "--imap": self.imap, "--smtp": self.smtp, "--calendar": self.calendar}
        _only_with("--mail", self.mail, of_mail | {"--client-id": self.client_id})
        _only_with("--mail or --caldav", self.mail or self.caldav, {"--password-from": self.password_from})
        _only_with("--calendar or --caldav", self.calendar or self.caldav, {"--user": self.user})
        address = None if self.mail is None else address_in(self.mail)
        name, old = additions.mailbox(address) if address else ("", {})
        preset = PROVIDERS.get(self.provider or provider_of(address or "", old.get("imap")))
        login = self._login(preset)
        if address is not None:
            self._set_mail(additions, name, address, preset, login, mending=bool(old))
        if self.calendar or self.caldav is not None:
            self._set_calendar(additions, address, preset, login)
        if self.feed_from is not None:
            additions.add_feed(source_in(self.feed_from))

    def _login(self, preset: Provider | None) -> Table:
        if self.client_id is None:
            return {"password": source_in(self.password_from)} if self.password_from else {}
        if preset is None or preset.oauth is None:
            raise UsageError("--client-id goes with a Gmail or Outlook address, or --provider gmail or outlook")
        if self.password_from or self.caldav:
            raise UsageError("--client-id takes the place of --password-from, and does not open a --caldav calendar")
        return preset.login(client_id_in(self.client_id))

    def _set_mail(
        self, additions: Additions, name: str, address: str, preset: Provider | None, login: Table, *, mending: bool
    ) -> None:
        if preset and preset.app_password is None and "oauth" not in login:
            if not self.imap and (login or not mending):
                raise UsageError(f"{preset.title} takes no password; give --client-id, and then run `lockgate login`")
            preset = None
        # An account that is there keeps its servers, unless others are named.
        usual = preset if self.provider or not mending else None
        imap, smtp = self.imap or (usual.imap if usual else None), self.smtp or (usual.smtp if usual else None)
        if not mending:
            _needed(imap, "--mail needs --provider or --imap")
        if not login and not (mending and (imap or smtp)):
            raise UsageError("--mail needs --password-from")
        additions.set_mail(name, address, imap and server_in(imap, "imap"), smtp and server_in(smtp, "smtp"), login)

    def _set_calendar(self, additions: Additions, address: str | None, preset: Provider | None, login: Table) -> None:
        usual = preset.calendar(address, login) if preset and address else None
        url = _needed(self.caldav or usual, "give the calendar's --caldav or --feed-from")
        if not login:
            raise UsageError("--caldav needs --password-from")
        additions.set_calendar(server_in(url, "http"), _needed(self.user or address, "give --user"), login)


@dataclass(frozen=True)
class SearchFlags:
    provider: str | None
    url: str | None
    key_from: str | None
    vouched: bool

    def add_to(self, additions: Additions) -> None:
        options = {"--search-url": self.url, "--search-key-from": self.key_from, "--vouch-search": self.vouched}
        _only_with("--search", self.provider, options)
        if self.provider == "searxng":
            _needed(self.url, "--search searxng needs --search-url")
        if self.provider == "brave":
            _needed(self.key_from, "--search brave needs --search-key-from")
        if self.provider is not None:
            key = None if self.key_from is None else source_in(self.key_from)
            additions.add_search(self.provider, self.url and server_in(self.url, "http"), key, vouched=self.vouched)


def _only_with(main: str, given: object, options: Mapping[str, object]) -> None:
    for option, value in options.items():
        if value and not given:
            raise UsageError(f"{option} goes with {main}")


def _needed(value: str | None, complaint: str) -> str:
    if not value:
        raise UsageError(complaint)
    return value
