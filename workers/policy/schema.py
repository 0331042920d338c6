"""The policy file's shape. An unknown key is an error, and an empty list allows nothing."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from lockgate.capabilities.chat_channel import AUDIENCE
from lockgate.capabilities.control import Prunable
from lockgate.capabilities.durations import parse_duration
from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.labels import Name
from lockgate.capabilities.manifest import JsonObject, Plugin
from lockgate.capabilities.relayed import Stage
from lockgate.capabilities.scopes import Endpoint
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.accounts import Mail
from lockgate.workers.policy.calendars import Calendar
from lockgate.workers.policy.channel import Channel
from lockgate.workers.policy.parts import (
    Address,
    Addresses,
    BaseUrl,
    Count,
    Declared,
    EachOnce,
    Folded,
    HeaderName,
    Hosts,
    Level,
    Listed,
    Location,
    Patterns,
    Secret,
    Section,
    Word,
    context_of,
    suggestion,
)
from lockgate.workers.policy.programs import Confined, Shell
from lockgate.workers.policy.proxy import Proxy
from lockgate.workers.policy.schedules import Schedule
from lockgate.workers.policy.servers import Mcp

Verdict = Literal["allow", "ask", "deny"]


def _seconds_or_never(value: object) -> float | None:
    if value == "never":
        return None
    if not 0 < (seconds := parse_duration(str(value))) <= 3_650 * 86_400:
        raise ValueError('should be more than nothing and at most ten years, or "never"')
    return seconds


class Owner(Section):
    addresses: list[Address] = []
    hosts: list[Hosts] = []


class Model(Section):
    api: Annotated[ModelApi, Folded]
    model: Annotated[str, Field(min_length=1)]
    base_url: BaseUrl | None = None
    key: Secret | None = None
    clearance: Level | None = None
    max_tokens: Count | None = None
    context: Count | None = None
    other_models: list[Annotated[str, Field(min_length=1)]] | None = None
    options: JsonObject = {}
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}

    @model_validator(mode="after")
    def _options_add_only(self) -> Self:
        own = (
            "model",
            "messages",
            "system",
            "tools",
            "stream",
            "stream_options",
            "max_tokens",
            "max_completion_tokens",
            *(("instructions", "input", "max_output_tokens", "store", "include") if "responses" in self.api else ()),
        )
        if set(map(str.lower, self.headers)) & {"host", "content-length", "transfer-encoding", "authorization"}:
            raise ValueError("the address, the length and `key` set their own headers")
        if taken := [name for name in self.options if name in own]:
            raise ValueError(f"{taken[0]!r} is set by Lockgate, and cannot be among the options")
        return self


class Files(Section):
    path: Location
    access: Annotated[Literal["none", "read", "write", "inherit"], Folded] = "read"
    """With `inherit`, tasks reach it just as they would if it had no entry."""
    label: Declared | None = None
    grant_only: bool = False
    """A task reaches it only through a grant."""
    reveal: list[str] = []
    """Patterns for names of secret-looking files that may be used here all the same."""
    skills: bool = False
    """It holds skills, which `list_skills` lists."""


class Web(Section):
    hosts: list[Hosts] = []


class Host(Section):
    label: Declared | None = None
    clearance: Level | None = None
    vouched: bool = False
    topics: list[Word] | None = None


class Recipient(Section):
    clearance: Level | None = None
    vouched: bool = False
    topics: list[Word] | None = None
    """It is vouched for only while the session has read no other topic."""


class Service(Section):
    url: BaseUrl
    key: Secret | None = None
    key_header: HeaderName | None = None
    key_query: str | None = None
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    allow: Annotated[list[Endpoint], Field(max_length=256)] = ["GET /*"]
    vouched: bool = False
    topics: list[Word] | None = None
    label: Declared | None = None
    clearance: Level | None = None


class Search(Section):
    provider: Annotated[Literal["searxng", "brave"], Folded]
    url: BaseUrl | None = None
    key: Secret | None = None
    vouched: bool = False
    topics: list[Word] | None = None
    clearance: Level | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.url if self.provider == "searxng" else self.key) is None:
            raise ValueError("searxng needs a url, and brave a key")
        return self

    def as_service(self, public: str) -> Service:
        """The endpoint that is allowed tells the tool which provider it has."""
        brave = self.provider == "brave"
        return Service.model_construct(
            url=self.url or Url.parse("https://api.search.brave.com"),
            key=self.key,
            key_header="X-Subscription-Token" if brave else None,
            allow=["GET /res/v1/web/search" if brave else "GET /search"],
            vouched=self.vouched,
            topics=self.topics,
            label=Declared.model_construct(level=public),
            clearance=self.clearance,
        )


class Memory(Section):
    enabled: bool = True


class Contacts(Section):
    path: Location | None = None
    label: Declared | None = None
    roles: Annotated[dict[Annotated[str, AfterValidator(str.casefold)], Address], EachOnce] = {}
    """Who is meant by "my lawyer"."""

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.path is None and not self.roles:
            raise ValueError("give the address book's path, or some roles")
        return self


class Code(Section):
    path: Location | None = None
    package: Annotated[str, Field(pattern=r"^\w+(\.\w+)*$")] | None = None
    environment: Location | None = None
    """A virtual environment with its dependencies."""

    _plugin: Plugin

    @property
    def plugin(self) -> Plugin:
        """Found once, as the policy is read, so that what its workers read is what is guarded from writes."""
        return self._plugin

    @model_validator(mode="after")
    def _one_place(self, info: ValidationInfo) -> Self:
        self._one_of("path", "package")
        self._plugin = context_of(info).find_plugin(self.path, self.package, self.environment)
        return self


class Tools(Code):
    label: Declared | None = None
    names_readers: bool = False
    """Its word on who may already see an item is believed."""
    audit: bool = False
    """Its workers print each attempt that it makes to reach past its handles."""


class Screens(Code):
    on: list[Annotated[Stage, Folded]] = ["input", "result", "arguments", "answer"]


class Screening(Section):
    credentials: bool = True
    account_security: bool = True


class Judge(Section):
    enabled: bool = True
    route: Name | None = None
    seconds: Count = 30


class Plan(Section):
    route: Name | None = None
    seconds: Count = 60
    reviewed: list[Name] = []
    """The plugins and MCP servers whose tools' descriptions the owner has read. The planner is shown no others."""


class Rule(Section):
    verdict: Annotated[Verdict, Folded]
    name: Name | None = None
    tool: Patterns | None = None
    destination: Patterns | None = None
    topic: Annotated[list[Word], Listed] | None = None
    after: Patterns | None = None
    unless_after: Patterns | None = None
    more_than: Annotated[int, Field(ge=0)] | None = None
    reason: str | None = None

    @model_validator(mode="after")
    def _means_something(self) -> Self:
        conditions = [self.tool, self.destination, self.topic, self.after, self.unless_after]
        if [] in conditions or (self.more_than is None and not any(conditions)):
            raise ValueError("a rule needs a condition, such as tool, and none may be an empty list")
        if self.verdict == "allow" and self.more_than is not None:
            raise ValueError("more_than limits calls, so it goes with ask or deny")
        return self


class Audience(Section):
    clearance: Level | None = None
    members: list[Address] = []
    """Each must be vouched for, as a reader of all that is private is."""


class Gateway(Section):
    clearance: Level | None = None
    """The highest level that `lockgate mcp` hands to its client."""
    elicit: Annotated[Literal["never", "once", "session"], Folded] = "never"
    """The most that the client may answer to a prompt. Lockgate cannot tell whether it asked the person."""


class Limits(Section):
    turns: Count = 100
    tokens: Count = 5_000_000
    seconds: Count = 3_600
    calls: Count = 2_000
    delegation_depth: Annotated[int, Field(ge=0, le=8)] = 2
    exec_tokens: Count = 100_000_000
    tool_seconds: Count = 60
    tool_memory_mb: Annotated[int, Field(ge=128, le=10**7)] = 1_024


class Approvals(Section):
    expire_after: Annotated[float | None, PlainValidator(_seconds_or_never)] = 7 * 86_400
    """How long a call stays held."""


class Ledger(Section):
    keep_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """A session is forgotten this long after it was last used."""
    keep_undo_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """Its undo copies are pruned this long after it was last used."""
    keep_transcript_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """And its transcript."""

    def prune_after(self) -> dict[Prunable, float]:
        """In seconds."""
        days: dict[Prunable, int | None] = {"undo": self.keep_undo_days, "transcript": self.keep_transcript_days}
        return {what: number * 86_400 for what, number in days.items() if number is not None}


class Sandbox(Section):
    landlock_abi: Count | None = None
    """Use no newer Landlock than this, to see what an older host would enforce."""
    namespaces: bool = True


class Document(Section):
    version: Literal[1] = 1
    mode: Annotated[Literal["conservative", "balanced", "relaxed"], Folded] = "balanced"
    levels: Annotated[list[Word], Field(min_length=2, max_length=16)] = ["public", "internal", "confidential"]
    working_folder: Annotated[Literal["none", "read", "ask"], Folded] = "none"
    owner: Owner = Field(default_factory=Owner.model_construct)
    models: dict[Name, Model] = {}
    files: dict[Name, Files] = {}
    web: Web = Field(default_factory=Web.model_construct)
    hosts: Annotated[dict[Hosts, Host], EachOnce] = {}
    proxy: Proxy | None = None
    services: dict[Name, Service] = {}
    search: Search | None = None
    mail: dict[Name, Mail] = {}
    calendars: dict[Name, Calendar] = {}
    contacts: Contacts | None = None
    memory: Memory = Field(default_factory=Memory.model_construct)
    shell: Shell | None = None
    mcp: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9](_?[A-Za-z0-9-]){0,23}$")], Mcp] = {}
    tools: dict[Name, Tools] = {}
    recipients: Annotated[dict[Addresses, Recipient], EachOnce] = {}
    judge: Judge = Field(default_factory=Judge.model_construct)
    plan: Plan | None = None
    rules: Annotated[list[Rule], Field(max_length=1_000)] = []
    screening: Screening = Field(default_factory=Screening.model_construct)
    screens: dict[Name, Screens] = {}
    audiences: dict[Name, Audience] = {}
    channel: Channel | None = None
    gateway: Gateway = Field(default_factory=Gateway.model_construct)
    schedules: Annotated[dict[Name, Schedule], Field(max_length=256)] = {}
    approvals: Approvals = Field(default_factory=Approvals.model_construct)
    limits: Limits = Field(default_factory=Limits.model_construct)
    ledger: Ledger = Field(default_factory=Ledger.model_construct)
    sandbox: Sandbox = Field(default_factory=Sandbox.model_construct)

    @property
    def address_book(self) -> str | None:
        return self.contacts.path if self.contacts else None

    @property
    def usable(self) -> list[str]:
        """Everything that `--grant use:NAME` can name."""
        single = ["memory"] * self.memory.enabled + ["contacts"] * (self.address_book is not None)
        return [
            *self.services,
            *self.tools,
            *self.mail,
            *self.calendars,
            *self.mcp,
            *single,
            *["shell"] * (self.shell is not None),
        ]

    @property
    def programs(self) -> dict[str, Confined]:
        """By their names in `--grant use:NAME`."""
        return {**({"shell": self.shell} if self.shell else {}), **self.mcp}

    @property
    def plugin_paths(self) -> list[str]:
        entries = (*self.tools.values(), *self.screens.values())
        return [path for code in entries for path in (*code.plugin.readable, code.environment) if path]

    @property
    def own_addresses(self) -> list[str]:
        return list(dict.fromkeys([*self.owner.addresses, *(account.address for account in self.mail.values())]))

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        usable = self.usable + ["search"] * (self.search is not None)
        paths = [entry.path for entry in self.files.values()]
        for what, names in (("level", self.levels), ("name", usable), ("[files] path", paths)):
            for name in names:
                if names.count(name) > 1:
                    raise ValueError(f"the {what} {name!r} is used twice")
        if self.channel is not None and AUDIENCE in self.audiences:
            raise ValueError(f"[channel] is the audience {AUDIENCE!r}; give [audiences.{AUDIENCE}] another name")
        if "memory" in usable and not self.memory.enabled:
            raise ValueError("the name 'memory' would turn Lockgate's own memory back on; choose another")
        for name, program in self.programs.items():
            program.check_names(name, list(self.files), [key for key, one in self.services.items() if one.key])
        for table, route in (("judge", self.judge.route), ("plan", self.plan.route if self.plan else None)):
            if route is not None and route not in self.models:
                raise ValueError(f"{table}.route: there is no such route{suggestion(route, list(self.models))}")
        for name in self.plan.reviewed if self.plan else ():
            if name not in (known := [*self.tools, *self.mcp]):
                raise ValueError(f"plan.reviewed: there is no plugin or server {name!r}{suggestion(name, known)}")
        return self

    @model_validator(mode="after")
    def _schedules_can_run(self) -> Self:
        for name, schedule in self.schedules.items():
            schedule.check_grants(name, self.usable + ["search"] * (self.search is not None))
            if (route := schedule.route) is not None and route not in self.models:
                raise ValueError(
                    f"schedules.{name}.route: there is no such route{suggestion(route, list(self.models))}"
                )
            if schedule.deliver == "mail" and not any(account.smtp for account in self.mail.values()):
                raise ValueError(f'schedules.{name}.deliver: "mail" needs a [mail] account with `smtp`')
        return self
