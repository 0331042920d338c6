"""The questions that `lockgate init` asks on a terminal. It writes nothing, and no secret is echoed."""

import os
import zoneinfo

from lockgate.capabilities.labels import Levels
from lockgate.cli.setup.additions import (
    Additions,
    Source,
    Table,
    address_in,
    client_id_in,
    free_name,
    server_in,
    source_in,
)
from lockgate.cli.setup.prompts import Prompts
from lockgate.cli.setup.providers import OTHER, PROVIDERS, Provider, provider_of
from lockgate.client import UsageError

_VOUCHING = (
    "A query can carry what the agent has read, so after a private read each search asks you first. If you vouch "
    "for this service it does not ask: you trust it, and the engines that it passes queries to, with internal "
    "text. Anything confidential is still refused."
)
_MODELS = {
    "claude": "Anthropic",
    "openai": "OpenAI",
    "ollama": "Ollama",
    "model": "Another server with OpenAI's Chat Completions API, such as llama.cpp, vLLM or OpenRouter",
}


class Interview:
    def __init__(self, folder: str, additions: Additions, *, fresh: bool) -> None:
        """A `fresh` policy is the commented one."""
        self._folder, self._additions, self._fresh = folder, additions, fresh
        self._prompts = Prompts()

    def hold(self) -> None:
        prompts, additions = self._prompts, self._additions
        prompts.say("Enter takes the answer in brackets. Nothing is written until the end, and Ctrl-C leaves.")
        try:
            if self._fresh or prompts.offer("Change the model?"):
                self._model()
            if prompts.offer(f"Set up {'or mend ' * bool(additions.entries('mail'))}a mail account?"):
                self._mail()
            mend = "or mend " * bool(additions.entries("calendars"))
            if not additions.given("calendars") and prompts.offer(f"Set up {mend}a CalDAV calendar?"):
                self._calendar()
            if additions.given("calendars"):
                self._time_zone()
            if "contacts" not in additions.present and prompts.offer("Use an address book?"):
                self._contacts()
            if "notes" not in additions.entries("files") and prompts.offer("Give every task a folder of notes?"):
                self._notes()
            if "search" not in additions.taken and prompts.offer("Set up web search?"):
                self._search()
        except EOFError:
            raise UsageError("the questions were not finished, so nothing was written") from None
        finally:
            prompts.screen.say()

    def _model(self) -> None:
        prompts, routes = self._prompts, self._additions.entries("models")
        kind = prompts.choose("Whose model?", _MODELS, "claude")
        name = kind if self._fresh else next(iter(routes), kind)
        old = next(iter(routes.values()), {})
        route = self._hosted(kind, old) if kind in ("claude", "openai") else self._own_server(kind)
        levels = self._additions.present.get("levels")
        levels = [str(one).lower() for one in levels] if isinstance(levels, list) and levels else list(Levels().names)
        usual = "internal" if "internal" in levels else levels[:2][-1]
        # A clearance that was given to one server is not carried over to another, unless it is the stricter.
        level = next(one for one in levels if one in (usual, str(old.get("clearance")).lower()))
        if not self._fresh or kind not in ("claude", "openai"):
            level = prompts.choose("What is the highest level that it may see?", {one: one for one in levels}, level)
        self._additions.set_route(name, route | {"clearance": level})

    def _hosted(self, kind: str, old: dict[str, object]) -> Table:
        api, variable = (
            ("anthropic", "ANTHROPIC_API_KEY") if kind == "claude" else ("openai-responses", "OPENAI_API_KEY")
        )
        model = self._prompts.ask("The model's name:", str, str(old.get("model", "")) if old.get("api") == api else "")
        return {"api": api, "model": model, "key": self._secret("key", kind, variable)}

    def _own_server(self, kind: str) -> Table:
        prompts, usual = self._prompts, "http://127.0.0.1:11434/v1" if kind == "ollama" else ""
        url = prompts.ask("Its base URL:", lambda text: server_in(text, "http"), usual)
        route: Table = {"api": "openai", "base_url": url, "model": prompts.ask("The model's name:", str)}
        route["context"] = context = prompts.ask("Its context, in tokens:", _tokens_in, "32000")
        if kind == "ollama":
            prompts.say(
                "Ollama cuts a longer prompt without a word, so it must be given the same number. Start it with:"
            )
            prompts.screen.command("", f"OLLAMA_CONTEXT_LENGTH={context} ollama serve")
        elif prompts.confirm("Does it need a key?", default=False):
            route["key"] = self._secret("key", kind)
        return route

    def _mail(self) -> None:
        prompts, accounts = self._prompts, self._additions.entries("mail").values()
        address = prompts.ask("Its address:", address_in, next((str(one.get("address", "")) for one in accounts), ""))
        name, old = self._additions.mailbox(address)
        if old:
            prompts.say(f"That is [mail.{name}]. Its servers and login will be replaced, and the rest of it kept.")
        titles = {key: provider.title for key, provider in PROVIDERS.items()} | {OTHER: "Another server"}
        provider = PROVIDERS.get(prompts.choose("Who hosts it?", titles, provider_of(address, old.get("imap"))))
        if provider is None:
            prompts.say("A bare host means TLS on the usual port. For STARTTLS, write smtp://HOST:587.")
            imap = prompts.ask("IMAP server:", lambda text: server_in(text, "imap"), str(old.get("imap", "")))
            smtp = prompts.ask("SMTP server:", lambda text: server_in(text, "smtp"), str(old.get("smtp", "")))
        else:
            imap, smtp = provider.imap, provider.smtp
        login = self._login(provider, name)
        self._additions.set_mail(name, address, imap, smtp, login)
        if provider is not None:
            self._its_calendar(provider, address, login)

    def _login(self, provider: Provider | None, name: str) -> Table:
        prompts = self._prompts
        if provider is None:
            return {"password": self._secret("password", name)}
        ways = {"password": "An app password", "oauth": "lockgate login, with an OAuth client that you register"}
        if provider.app_password is None:
            prompts.say(f"{provider.title} takes no password. You log in with `lockgate login`, in a browser.")
        elif provider.oauth is None or prompts.choose("How will it log in?", ways, "password") == "password":
            prompts.say(f"{provider.title} needs an app password, not your usual one. {provider.app_password}")
            return {"password": self._secret("password", name)}
        prompts.say(f"{provider.registration} docs/accounts.md has the steps.")
        return provider.login(prompts.ask("Its client id:", client_id_in))

    def _its_calendar(self, provider: Provider, address: str, login: Table) -> None:
        prompts = self._prompts
        if (url := provider.calendar(address, login)) is not None:
            if prompts.confirm(f"Use its {provider.title} calendar too?", default=True):
                self._additions.set_calendar(url, address, login)
        elif provider.feed is not None:
            prompts.screen.say()
            prompts.say(
                f"This login does not open {provider.title}'s calendar, but it can be read by a secret address."
            )
            if prompts.confirm("Read the calendar that way?", default=False):
                prompts.say(provider.feed)
                self._additions.add_feed(self._secret("address", "calendar"))

    def _calendar(self) -> None:
        calendars = self._additions.entries("calendars").values()
        old = next((one for one in calendars if "caldav" in one and "oauth" not in one), {})
        url = self._prompts.ask("Its URL:", lambda text: server_in(text, "http"), str(old.get("caldav", "")))
        user = self._prompts.ask("User name:", str, str(old.get("user", "")))
        name = None
        if old and (url, user) != (old["caldav"], old.get("user")):
            first = next(key for key, one in self._additions.entries("calendars").items() if one is old)
            name = first if self._prompts.confirm(f"Does that replace [calendars.{first}]?", default=False) else None
        self._additions.set_calendar(url, user, {"password": self._secret("password", "calendar")}, name)

    def _time_zone(self) -> None:
        for name, calendar in self._additions.given("calendars").items():
            usual = self._additions.entries("calendars").get(name, {}).get("timezone") or _machines_zone()
            calendar["timezone"] = self._prompts.ask("Your time zone:", _zone_in, str(usual))

    def _contacts(self) -> None:
        def book(text: str) -> str:
            if not os.path.exists(path := _path_in(text)):
                raise UsageError(f"there is nothing at {path}")
            return path

        self._prompts.say("Typing a contact's name then vouches for their address. Being listed does not.")
        self._additions.tables["contacts",] = {"path": self._prompts.ask("The exported file, or its folder:", book)}

    def _notes(self) -> None:
        entries = self._additions.entries("files").values()
        named = [
            os.path.realpath(os.path.join(self._folder, os.path.expanduser(str(one.get("path"))))) for one in entries
        ]

        def folder(text: str) -> str:
            if os.path.realpath(path := _path_in(text)) in named:
                raise UsageError("the policy has an entry for that folder already; choose one inside it, or another")
            if os.path.lexists(path) and not os.path.isdir(path):
                raise UsageError(f"{path} is not a folder")
            return path

        path = self._prompts.ask("The folder:", folder, "~/notes")
        access = "write" if self._prompts.confirm("May tasks write there too?", default=True) else "read"
        self._additions.tables["files", "notes"] = {"path": path, "access": access}
        self._additions.folders.append(path)

    def _search(self) -> None:
        prompts, services = (
            self._prompts,
            {"searxng": "SearXNG, usually your own", "brave": "Brave Search, with an API key"},
        )
        provider, url, key = prompts.choose("Which service?", services, "searxng"), None, None
        if provider == "searxng":
            prompts.say("Its settings.yml must list json under search.formats.")
            url = prompts.ask("Its URL (such as http://127.0.0.1:8888):", lambda text: server_in(text, "http"))
        else:
            prompts.say("Get a key at https://brave.com/search/api/")
            key = self._secret("key", "search")
        prompts.say(_VOUCHING)
        self._additions.add_search(provider, url, key, vouched=prompts.confirm("Vouch for it?", default=False))

    def _secret(self, what: str, name: str, variable: str = "") -> Source:
        prompts, folder = self._prompts, os.path.join(self._folder, "secrets")
        places = {
            "file": "Type it now, to be kept in a file that only you can read",
            "command": "A command prints it, such as a password manager's",
            "env": "An environment variable holds it",
        }
        match prompts.choose(f"Where does the {what} come from?", places, "env" if variable else "file"):
            case "command":
                return prompts.ask(
                    f"The command (such as pass show {name}):", lambda text: source_in(f"command:{text}")
                )
            case "env":
                return prompts.ask("The variable's name:", lambda text: source_in(f"env:{text}"), variable)
        present = {
            *(os.listdir(folder) if os.path.isdir(folder) else ()),
            *map(os.path.basename, self._additions.secrets),
        }
        path = os.path.join(folder, free_name(name, present))
        self._additions.secrets[path] = prompts.hidden(f"The {what} (not shown):")
        return {"file": path}


def _path_in(text: str) -> str:
    """A terminal quotes the path of a file that is dropped on it."""
    quoted = len(text) > 2 and text[0] == text[-1] and text[0] in "'\""
    return os.path.abspath(os.path.expanduser(text[1:-1] if quoted else text))


def _tokens_in(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not digits.isdecimal() or len(digits) > 9 or int(digits) < 1_000:
        raise UsageError("give a number from 1000, such as 32000")
    return int(digits)


def _zone_in(text: str) -> str:
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if (zone := zones.get(text.lower().replace(" ", "_"))) is None:
        raise UsageError("that is not a time zone; write one such as Europe/Berlin")
    return zone


def _machines_zone() -> str:
    name = (os.environ.get("TZ") or os.path.realpath("/etc/localtime")).removeprefix(":").rpartition("zoneinfo/")[2]
    return name if name in zoneinfo.available_timezones() else ""
