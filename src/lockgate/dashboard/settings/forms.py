"""Every form in Settings, as data: which keys of the policy it edits, and what they mean in a person's words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

TABS = {
    "mine": "What is mine",
    "sources": "Sources",
    "sharing": "Sharing",
    "screens": "Screens",
    "tools": "Tools",
    "file": "Policy file",
}


@dataclass(frozen=True)
class Field:
    key: str
    """Dotted, within the form's table."""
    kind: Literal["text", "number", "lines", "flag", "switch", "choice", "level"]
    """A switch is on while its table is there."""
    title: str
    hint: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    default: str = ""
    """What an absent key means, for a flag or a choice."""
    initial: str = ""
    """What a new entry starts with, if not that."""
    heading: str = ""
    """Of the group of fields that it starts."""


@dataclass(frozen=True)
class Form:
    id: str
    tab: str
    title: str
    about: str
    fields: tuple[Field, ...]
    table: str = ""
    shape: Literal["single", "named", "listed"] = "single"
    """Top-level keys, `[table.NAME]` or `[[table]]`."""
    noun: str = ""
    """What one entry is. Without it, entries cannot be added or removed here."""
    naming: tuple[str, str] = ("Name", "Letters, digits, - and _.")


_LABEL = (
    Field(
        "label.level",
        "level",
        "Level",
        "A session that reads from here rises to this level.",
        heading="The label of what is read from it",
    ),
    Field("label.topics", "lines", "Topics", "What it is about, such as hr or health. One on each line."),
    Field("label.readers", "lines", "Readers", "Addresses of people who may already see it all. One on each line."),
    Field("label.trusted", "flag", "Trusted", "No outsider could have written any of it."),
)
_CLEARANCE = Field("clearance", "level", "Clearance", "The highest level that may go there. No approval lifts it.")
_VOUCHED = (
    Field("vouched", "flag", "Vouched for", "Data may go there without asking you."),
    Field(
        "topics",
        "lines",
        "Only for these topics",
        "A session that has read any other asks first. One on each line. Empty means any.",
    ),
)
_CODE = (
    Field("path", "text", "Python file", "Relative to the policy file, or starting with / or ~."),
    Field("package", "text", "Or an installed package"),
)
_MODES = {
    "conservative": "Asks most. Even a write to your own folder asks after a private read, and there is no judge.",
    "balanced": "A judge, which never sees what was read, may allow a doubtful call. Otherwise you are asked.",
    "relaxed": "Doubtful calls go through. Clearances and your rules still hold, and irreversible calls still ask.",
}
_WORKING_FOLDER = {
    "none": "Out of reach, unless a folder below covers it.",
    "read": "Readable.",
    "ask": "Readable, and each write asks you.",
}
_ACCESS = {
    "inherit": "No change. This entry only labels it.",
    "read": "Tasks may read it, and not write it.",
    "write": "Tasks may read and write it.",
    "none": "No task may see it.",
}
_VERDICTS = {"deny": "Stop the call.", "ask": "Hold it for you.", "allow": "Let it through. Keep this narrow."}

_ALL = (
    Form(
        "owner",
        "mine",
        "Addresses and hosts",
        "Whatever goes only to you needs no approval.",
        (
            Field("owner.addresses", "lines", "My addresses", "Such as me@example.com. One on each line."),
            Field("owner.hosts", "lines", "My hosts", "Such as nas.example.com. One on each line."),
        ),
    ),
    Form(
        "working-folder",
        "sources",
        "The working folder",
        "The folder in which a task is started.",
        (Field("working_folder", "choice", "Access", choices=_WORKING_FOLDER, default="none"),),
    ),
    Form(
        "files",
        "sources",
        "Folders",
        "The deepest entry decides a file's access and label. Files are internal and untrusted unless labelled.",
        (
            Field("path", "text", "Path", "Starting with ~ or /, such as ~/notes."),
            Field("access", "choice", "Access", choices=_ACCESS, default="read", initial="inherit"),
            Field("grant_only", "flag", "Only by grant", "A task reaches it only through --grant."),
            Field("skills", "flag", "Holds skills", "The agent can list the SKILL.md folders in it."),
            *_LABEL,
        ),
        table="files",
        shape="named",
        noun="folder",
    ),
    Form(
        "web",
        "sources",
        "The web",
        "Reachable hosts. Being reachable does not vouch for a host.",
        (Field("web.hosts", "lines", "Hosts", "One on each line. * is every public address, and none is no web."),),
    ),
    Form("mail", "sources", "Mail", "Accounts in the policy file.", (*_LABEL, _CLEARANCE), "mail", "named"),
    Form("calendars", "sources", "Calendars", "Those in the policy file.", (*_LABEL, _CLEARANCE), "calendars", "named"),
    Form(
        "mode",
        "sharing",
        "Mode",
        "What happens to a call that no rule settles.",
        (Field("mode", "choice", "Mode", choices=_MODES, default="balanced"),),
    ),
    Form(
        "plan",
        "sharing",
        "Plans",
        "With a plan, what you asked for needs no prompt, and what you did not ask for does. Balanced mode only.",
        (
            Field(
                "plan", "switch", "Plan each task", "A planner first reads your messages, and nothing that was fetched."
            ),
            Field("plan.route", "text", "The planner's route", "The name of a model route. Empty means the judge's."),
            Field("plan.seconds", "number", "Seconds to wait for a plan", "Empty means 60."),
            Field(
                "plan.reviewed",
                "lines",
                "Reviewed plugins and servers",
                "Those whose tools' descriptions you have read. The planner is shown no others. One on each line.",
            ),
        ),
    ),
    Form(
        "recipients",
        "sharing",
        "Trusted recipients",
        "People who may be written to after a private read.",
        (*_VOUCHED, _CLEARANCE),
        table="recipients",
        shape="named",
        noun="recipient",
        naming=("Address", "Such as ann@example.com, or *@example.com for everyone there."),
    ),
    Form(
        "hosts",
        "sharing",
        "Trusted hosts",
        "Hosts that may be fetched after a private read, and the label of what comes from them.",
        (*_VOUCHED, _CLEARANCE, *_LABEL),
        table="hosts",
        shape="named",
        noun="host",
        naming=("Host", "Such as docs.python.org or *.example.com."),
    ),
    Form(
        "rules",
        "sharing",
        "Rules",
        "A rule applies when all that it states holds. Any deny comes first, and then the first in the list.",
        (
            Field("verdict", "choice", "Verdict", choices=_VERDICTS),
            Field("name", "text", "Name", "Shown with each decision that it makes."),
            Field("reason", "text", "Reason"),
            Field("tool", "lines", "The tool is", "Such as send_mail. One on each line, and * matches anything."),
            Field("destination", "lines", "The destination is", "A host, address, service or path."),
            Field("topic", "lines", "The session has read the topic"),
            Field("after", "lines", "After one of these tools"),
            Field("unless_after", "lines", "Unless after one of these tools"),
            Field("more_than", "number", "After this many such calls"),
        ),
        table="rules",
        shape="listed",
        noun="rule",
    ),
    Form(
        "models",
        "sharing",
        "Model routes",
        "Each turn goes to the first route that is cleared for the session's level.",
        (Field("model", "text", "Model"), _CLEARANCE),
        table="models",
        shape="named",
    ),
    Form(
        "screening",
        "screens",
        "Built-in screens",
        "They match patterns, so they miss what is encoded, split or worded unusually.",
        (
            Field("screening.credentials", "flag", "Mask credentials", "Keys in well-known formats.", default="on"),
            Field(
                "screening.account_security",
                "flag",
                "Withhold account-security messages",
                "Sign-in codes and password resets.",
                default="on",
            ),
        ),
    ),
    Form(
        "screens",
        "screens",
        "Your own screens",
        "Confined Python code that passes, masks or drops text.",
        (*_CODE, Field("on", "lines", "Applies to", "Any of input, result, arguments and answer. Empty means all.")),
        table="screens",
        shape="named",
        noun="screen",
    ),
    Form(
        "tools",
        "tools",
        "Plugins",
        "Your own tools, confined like the bundled ones, and the label of what they return.",
        (*_CODE, *_LABEL),
        table="tools",
        shape="named",
        noun="plugin",
    ),
    Form(
        "services",
        "tools",
        "Services",
        "APIs in the policy file. The kernel adds the key, and no tool sees it.",
        (
            Field("allow", "lines", "Endpoints", "Such as GET /v1/*. Empty means any GET."),
            *_VOUCHED,
            _CLEARANCE,
            *_LABEL,
        ),
        table="services",
        shape="named",
    ),
    Form(
        "mcp",
        "tools",
        "MCP servers",
        "Those in the policy file. A server's tools are listed above once it has been used or pinned.",
        (*_VOUCHED, _CLEARANCE, *_LABEL),
        table="mcp",
        shape="named",
    ),
)
FORMS = {form.id: form for form in _ALL}
