"""`lockgate init`: writes a commented policy, or adds to one and mends it. It replaces nothing unasked."""

import os
import sys
import tomllib
from typing import Annotated, Literal

import typer

from lockgate.capabilities.places import default_policy, default_state
from lockgate.cli.options import Places, Policy, State, new_app
from lockgate.cli.screen import Screen
from lockgate.cli.setup import policy_file
from lockgate.cli.setup.additions import SOURCES, Additions
from lockgate.cli.setup.flags import AccountFlags, SearchFlags
from lockgate.cli.setup.importing import Imported, import_servers
from lockgate.cli.setup.interview import Interview
from lockgate.cli.setup.trying import offer_to_try
from lockgate.client import LockgateError, UsageError

app = new_app()


@app.command()
def init(
    mail: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Add this mail account, or mend it.")] = None,
    provider: Annotated[
        Literal["gmail", "fastmail", "icloud", "outlook"] | None,
        typer.Option(metavar="NAME", case_sensitive=False, help="gmail, fastmail, icloud or outlook."),
    ] = None,
    imap: Annotated[str | None, typer.Option(metavar="URL", help="Another IMAP server.")] = None,
    smtp: Annotated[str | None, typer.Option(metavar="URL", help="Another SMTP server.")] = None,
    calendar: Annotated[bool, typer.Option("--calendar", help="Add the provider's calendar too.")] = False,
    caldav: Annotated[str | None, typer.Option(metavar="URL", help="Add this CalDAV calendar.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The calendar's user. Default: --mail.")] = None,
    password_from: Annotated[str | None, typer.Option(metavar="SOURCE", help=f"{SOURCES}.")] = None,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Use `lockgate login` with this OAuth client, and no password.")
    ] = None,
    feed_from: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Add a read-only calendar by its secret iCal address.")
    ] = None,
    search: Annotated[
        Literal["searxng", "brave"] | None,
        typer.Option(metavar="NAME", case_sensitive=False, help="Add web search: searxng or brave."),
    ] = None,
    search_url: Annotated[str | None, typer.Option(metavar="URL", help="Where SearXNG is.")] = None,
    search_key_from: Annotated[str | None, typer.Option(metavar="SOURCE", help="Where Brave's key is.")] = None,
    vouch_search: Annotated[
        bool, typer.Option("--vouch-search", help="Let queries go there unasked, even after a private read.")
    ] = False,
    source: Annotated[
        str | None,
        typer.Option("--import", metavar="FILE", help="Add the MCP servers in this JSON file, granting them nothing."),
    ] = None,
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, even on a terminal.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a policy that is there, keeping a copy.")] = False,
    policy: Policy = None,
    state: State = None,
) -> None:
    """Write a commented policy, or add accounts, search or MCP servers to the one that is there, or mend an account.

    On a terminal, and with none of the options that add something, it asks.
    """
    places = Places(policy, state)
    path = os.path.abspath(os.path.expanduser(policy or default_policy(os.environ)))
    found = policy_file.Found.at(path, force=force)
    text = found.text()
    additions, asking = Additions(present=tomllib.loads(text)), False
    AccountFlags(mail, provider, imap, smtp, calendar, caldav, user, password_from, feed_from, client_id).add_to(
        additions
    )
    SearchFlags(search, search_url, search_key_from, vouch_search).add_to(additions)
    imported = Imported(text)
    if source is not None:
        imported = import_servers(source, text, os.path.dirname(path), additions.names)
    elif asking := not additions.tables and not no_input and sys.stdin.isatty() and sys.stdout.isatty():
        Screen(sys.stdout).say(f"{'Adding to' if found.adding else 'Starting a policy at'} {path}", "strong")
        Interview(os.path.dirname(path), additions, fresh=not found.adding).hold()
        if not found.adding:
            imported = Imported(policy_file.template(*additions.given("models")))
    elif found.adding and not additions.tables:
        raise UsageError(
            f"{path} already exists; --mail, --caldav, --search and --import add to it, and --force replaces it"
        )
    _finish(places, found, imported, additions)
    if asking:
        offer_to_try(places, additions)


def _finish(places: Places, found: policy_file.Found, imported: Imported, additions: Additions) -> None:
    screen, path = Screen(sys.stdout), found.path
    if found.adding and not additions.tables and not imported.drafts:
        imported.show(screen)
        screen.say("Nothing was changed.")
        return
    everything = Additions(imported.tables | additions.tables, additions.secrets, folders=additions.folders)
    state = os.path.abspath(os.path.expanduser(places.state or default_state(os.environ)))
    text = policy_file.extended(imported.text, additions)
    try:
        kept = policy_file.save(found, text, everything, state)
    except OSError as error:
        raise LockgateError(f"cannot write {error.filename or path}: {error.strerror}") from None
    except UnicodeEncodeError:
        raise UsageError("nothing was written: an answer is not UTF-8 text") from None
    screen.say(f"Wrote {path}")
    if kept is not None:
        screen.entry("kept", f"the version before it, as {kept}", "green")
    for keys, table in additions.tables.items():
        granted = f", which a task is given with --grant use:{keys[-1]}" if keys[0] in ("mail", "calendars") else ""
        done = "changed" if found.adding and keys in additions.mended else "added"
        screen.entry(done, f"[{'.'.join(keys)}]{granted}", "green")
        if "oauth" in table:
            screen.command("log in", places.command("login", keys[-1]), "yellow")
    for place in additions.former_secret_files():
        if f'{place}"' not in text and f"{place}'" not in text:
            screen.entry(
                "unused", f"{place}, which is no longer kept from tasks; delete it if nothing needs it", "yellow"
            )
    for place in additions.secrets:
        screen.entry("kept", f"{place}, which only you can read", "green")
    imported.show(screen)
    screen.say(f"{'Check' if additions.tables else 'Edit it, then check'} it with: {places.command('doctor')}")
