"""`lockgate init`: writes a commented policy, or adds accounts and servers to one. It replaces nothing unasked."""

import os
import sys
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
from lockgate.client import LockgateError, UsageError

app = new_app()


@app.command()
def init(
    mail: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Add this mail account.")] = None,
    provider: Annotated[
        Literal["gmail", "fastmail", "icloud"] | None,
        typer.Option(metavar="NAME", case_sensitive=False, help="gmail, fastmail or icloud. Default: by the address."),
    ] = None,
    imap: Annotated[str | None, typer.Option(metavar="URL", help="Another IMAP server.")] = None,
    smtp: Annotated[str | None, typer.Option(metavar="URL", help="Another SMTP server.")] = None,
    calendar: Annotated[bool, typer.Option("--calendar", help="Add the provider's calendar too.")] = False,
    caldav: Annotated[str | None, typer.Option(metavar="URL", help="Add this CalDAV calendar.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The calendar's user. Default: --mail.")] = None,
    password_from: Annotated[str | None, typer.Option(metavar="SOURCE", help=f"{SOURCES}.")] = None,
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
    """Write a commented policy, or add mail, a calendar, search or MCP servers to the one that is there.

    On a terminal, and with none of the options that add something, it asks.
    """
    places = Places(policy, state)
    path = os.path.abspath(os.path.expanduser(policy or default_policy(os.environ)))
    found = policy_file.Found.at(path, force=force)
    text = found.text()
    taken, additions = policy_file.names_in(text), Additions()
    AccountFlags(mail, provider, imap, smtp, calendar, caldav, user, password_from, feed_from).add_to(additions, taken)
    SearchFlags(search, search_url, search_key_from, vouch_search).add_to(additions)
    imported = Imported(text)
    if source is not None:
        imported = import_servers(source, text, os.path.dirname(path), additions.names)
    elif not additions.tables and not no_input and sys.stdin.isatty() and sys.stdout.isatty():
        Screen(sys.stdout).say(f"{'Adding to' if found.adding else 'Starting a policy at'} {path}", "strong")
        additions = Interview(os.path.dirname(path), taken).hold()
    elif found.adding and not additions.tables:
        raise UsageError(
            f"{path} already exists; --mail, --caldav, --search and --import add to it, and --force replaces it"
        )
    _finish(places, found, imported, additions)


def _finish(places: Places, found: policy_file.Found, imported: Imported, additions: Additions) -> None:
    screen, path = Screen(sys.stdout), found.path
    if found.adding and not additions.tables and not imported.drafts:
        imported.show(screen)
        screen.say("Nothing was changed.")
        return
    everything = Additions(imported.tables | additions.tables, additions.secrets)
    state = os.path.abspath(os.path.expanduser(places.state or default_state(os.environ)))
    try:
        kept = policy_file.save(found, policy_file.extended(imported.text, additions), everything, state)
    except OSError as error:
        raise LockgateError(f"cannot write {error.filename or path}: {error.strerror}") from None
    except UnicodeEncodeError:
        raise UsageError("nothing was written: an answer is not UTF-8 text") from None
    screen.say(f"Wrote {path}")
    if kept is not None:
        screen.entry("kept", f"the version before it, as {kept}", "green")
    for keys in additions.tables:
        granted = f", which a task is given with --grant use:{keys[-1]}" if len(keys) > 1 else ""
        screen.entry("added", f"[{'.'.join(keys)}]{granted}", "green")
    for place in additions.secrets:
        screen.entry("kept", f"{place}, which only you can read", "green")
    imported.show(screen)
    screen.say(f"{'Check' if additions.tables else 'Edit it, then check'} it with: {places.command('doctor')}")
