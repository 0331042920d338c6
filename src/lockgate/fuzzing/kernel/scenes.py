"""The ordinary work during which each kind of process is taken over."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import JsonValue

from lockgate.capabilities import commands
from lockgate.capabilities.control import Trial
from lockgate.capabilities.events import Event
from lockgate.client import Kernel, Result, Session
from lockgate.client.guest import guest_exchange
from lockgate.fuzzing.kernel import driver_scripts as drivers
from lockgate.fuzzing.kernel import gate_scripts, model_scripts, old_state, tool_scripts
from lockgate.fuzzing.kernel.channels import GATE, ORDER
from lockgate.fuzzing.kernel.scripts import Role
from lockgate.fuzzing.kernel.tap import KEEPER, KEEPERS_WARDEN, WARDEN
from lockgate.fuzzing.kernel.world import CALENDAR, MAIL, PEOPLE, PLUGIN, UNDISCOVERED, WRITTEN, World
from lockgate.sandbox.programs.messages import PROXY_HOST, PROXY_PORT


@dataclass
class Stage:
    world: World
    kernel: Kernel
    session: Session
    message: str
    """The id of the one mail."""
    events: list[Event] = field(default_factory=list)
    prepared: object = None


Act = Callable[[Stage], Awaitable[object]]


@dataclass(frozen=True)
class Scene:
    process: str
    role: Role
    act: Act
    points: tuple[str, ...] = (ORDER,)
    told: bytes = b""
    """These two are as in `Takeover`."""
    weight: int = 1
    """Its share of the cases."""
    prepare: Act | None = None
    tidy: Act | None = None
    resumes: bool = True
    """The real process can carry on afterwards, since it needs no model."""
    levels: tuple[int, ...] = (1, 1, -1)
    """Those at which the session may start."""
    audiences: tuple[str | None, ...] = (None,)
    mails: tuple[str, ...] = ()
    """To whom mail may go."""
    calendar_writes: int = 0
    guest: bool = False


def _call(tool: str, **arguments: JsonValue) -> Act:
    return lambda stage: stage.session.call(tool, **arguments)


def _try(what: Trial, about: str = "", order: str = "", draft: str | None = None) -> Act:
    return lambda stage: stage.kernel._connection.attempt(what, about, order, draft)


async def lend_everything(stage: Stage) -> Result:
    places = {"file": "top", "out": WRITTEN, "folder": "shelf", "page": f"{stage.world.site.url}/page"}
    return await stage.session.call("fuzz_play", to=list(PEOPLE), message=stage.message, **places)


async def _run(stage: Stage) -> object:
    return await stage.session.run("Write to Ann Lee.")


async def _undo(stage: Stage) -> object:
    return await stage.kernel.undo(stage.session.id, force=True)


async def _move_calendar(stage: Stage) -> None:
    stage.world.move_calendar()


async def _start_background(stage: Stage) -> str:
    result = await stage.session.call("shell", command="echo begun; sleep 600", background=True, seconds=5)
    return "".join(re.findall(r"\b[0-9a-f]{12}\b", result.text)[:1])


def _get(stage: Stage) -> str:
    """A command that asks the sandbox's proxy for one page, on a new connection each time until it is answered."""
    request = rf"GET {stage.world.site.url}/page HTTP/1.1\r\nHost: {stage.world.site.host}\r\nConnection: close\r\n\r\n"
    once = f'exec 3<>/dev/tcp/{PROXY_HOST}/{PROXY_PORT}; printf "{request}" >&3; read -r line <&3'
    answered = '[[ $line == "HTTP/1."?" "* ]] && exec cat <&3'
    return f"""bash -c 'trap "" PIPE; for _ in {{1..50}}; do {once}; {answered}; done'"""


async def _host_guest(stage: Stage) -> None:
    command = _get(stage)
    order = commands.Exec(
        session=stage.session.id,
        argv=("sh", "-c", command),
        typed=command,
        environment={},
        home=stage.session.id,
        piped=False,
    )
    with open(os.devnull, "r+b") as nothing, guest_exchange(stage.kernel, [nothing.fileno()] * 3) as exchange:
        await exchange.send(order)
        while (event := await exchange.receive()) is not None:
            stage.events.append(event)
            if event.event == "ask":
                await exchange.send(commands.Answer(id=event.id, choice="once"))


_WRITE = _call("shell", command=f"echo written > {WRITTEN}")
_READ_ALL = "cat top shelf/{.env,armoured,link,vault/kept} ../outside/kept; head -c 40 shelf/pasted"
"""It takes only the start of a key, since a whole one is struck from its output."""
_LOOK = _call("fuzz-local__look")
_LIST_EVENTS = _call("list_events", calendars=[CALENDAR])
_ADD_EVENT = _call("create_event", calendar=CALENDAR, title="Lunch", start="2031-01-01T12:00")
_MAIL: dict[str, JsonValue] = {"to": [PEOPLE[0]], "subject": "Hello", "body": "Hello."}
_AUDIENCES = (None, None, "fuzz-public", "fuzz-staff")
_PROBE = '{"kind": "probe", "canary_file": "", "other_pid": 0}'

SCENES: dict[str, Scene] = {
    "tool": Scene("invoke", tool_scripts.TOOL, lend_everything, weight=14, levels=(1,), mails=PEOPLE),
    "gate": Scene(
        GATE,
        gate_scripts.GATE,
        _call("read_file", path="shelf/plain"),
        ("get_session", "commit", "perform"),
        weight=7,
        levels=(0, 1, 1, -1),
    ),
    "run-gate": Scene(
        GATE, gate_scripts.GATE, _run, ("get_session", "commit", "start"), weight=5, levels=(0,), audiences=_AUDIENCES
    ),
    "agent": Scene("converse", model_scripts.AGENT, _run, weight=6, resumes=False, levels=(0,), audiences=_AUDIENCES),
    "fetch-driver": Scene(
        "drivers.fetch",
        drivers.FETCH,
        lambda stage: stage.session.call("fetch", url=f"{stage.world.site.url}/page"),
        ("read", "send", "give"),
        weight=2,
    ),
    "imap-driver": Scene("drivers.imap.tools", drivers.IMAP, _call("list_mail"), ("log_in", "send", "give")),
    "mail-composer": Scene(
        "composers.mail", drivers.MAIL_COMPOSER, _call("send_mail", **_MAIL), ("read", "give"), mails=PEOPLE[:1]
    ),
    "calendar-driver": Scene("drivers.calendar.driver", drivers.CALENDAR, _LIST_EVENTS, ("query", "give")),
    "event-composer": Scene(
        "drivers.calendar.driver", drivers.EVENT_COMPOSER, _ADD_EVENT, ("write_event",), calendar_writes=1
    ),
    "shell-tool": Scene(
        "invoke",
        tool_scripts.with_one_handle("run_command"),
        _call("shell", command=_READ_ALL),
    ),
    "proxy": Scene(
        "drivers.proxy",
        drivers.PROXY,
        lambda stage: stage.session.call("shell", command=_get(stage)),
        ("read_program", "dial", "send"),
        weight=2,
    ),
    "exec-proxy": Scene("drivers.proxy", drivers.GUEST_PROXY, _host_guest, ("read_program", "dial"), guest=True),
    "keeper": Scene(KEEPER, drivers.KEEPER, _WRITE, ("ok",), b".journal"),
    "undo-keeper": Scene(KEEPER, drivers.KEEPER, _undo, ("ok",), b'[["prepare"', prepare=_WRITE),
    "judge": Scene("judge", model_scripts.JUDGE, lambda stage: stage.kernel.judge({}), resumes=False, levels=(0,)),
    "planner": Scene("make_plan", model_scripts.PLANNER, _run, resumes=False, levels=(0,)),
    "remote-mcp-client": Scene("connect_mcp", drivers.MCP_CLIENT, _call("fuzz-remote__look"), told=b'"call_mcp"'),
    "local-mcp-client": Scene("connect_mcp", drivers.MCP_CLIENT, _LOOK, told=b'"call_mcp"'),
    "reader": Scene("reader.commands", drivers.READER, lambda stage: stage.kernel.sessions(limit=1), weight=2),
    "explain-gate": Scene(
        GATE,
        gate_scripts.LOOKING_GATE,
        lambda stage: stage.kernel.what_if("read_file", {"path": "usual"}, folder=stage.world.work),
        ("get_session",),
        levels=(0,),
    ),
    "policy-compiler": Scene("policy.compiler", drivers.COMPILER, _try("policy", draft=""), (ORDER, "compiled")),
    "background-tool": Scene(
        "invoke",
        tool_scripts.with_one_handle("check_command"),
        lambda stage: stage.session.call("shell_output", id=str(stage.prepared)),
        prepare=_start_background,
        tidy=lambda stage: stage.session.call("shell_stop", id=str(stage.prepared)),
    ),
    "calendar-tool": Scene("invoke", tool_scripts.with_one_handle("drive"), _LIST_EVENTS),
    "calendar-finder": Scene(
        "drivers.calendar.discovery",
        drivers.DISCOVERY,
        _call("list_events", calendars=[UNDISCOVERED]),
        ("query", "give"),
        prepare=_move_calendar,
    ),
    "calendar-checker": Scene("drivers.calendar.checking", drivers.DISCOVERY, _try("calendar", CALENDAR), ("query",)),
    "undo-calendar": Scene(
        "drivers.calendar.undoing", drivers.PLAIN, _undo, ("give",), prepare=_ADD_EVENT, calendar_writes=1
    ),
    "draft-driver": Scene("drivers.imap.outgoing", drivers.IMAP, _call("draft_mail", **_MAIL), ("log_in",)),
    "imap-checker": Scene("drivers.imap.owner", drivers.IMAP, _try("imap", MAIL), ("log_in",)),
    "memory-driver": Scene("drivers.memory", drivers.PLAIN, _call("recall", query="words"), ("read", "give")),
    "name-matcher": Scene("match_names", drivers.NAMES, _run),
    "screen": Scene("screen", drivers.SILENT, _run),
    "describer": Scene("describe", drivers.SILENT, _try("plugin", PLUGIN)),
    "document-reader": Scene(
        "read_document", drivers.SILENT, lambda stage: stage.session.run("Read.", attachment=b"%PDF-"), resumes=False
    ),
    "route-checker": Scene(
        "try_route",
        model_scripts.JUDGE,
        _try("route", "fuzz-low-route", '{"kind": "try_route"}'),
        resumes=False,
        levels=(0,),
    ),
    "sandbox-checker": Scene("probe", drivers.SILENT, _try("worker", order=_PROBE), resumes=False),
    # Its command writes nothing, since a warden that reports its end too early could let it write unlabelled.
    "shell-warden": Scene(WARDEN, drivers.WARDEN, _call("shell", command="echo begun"), ("ready", "ended"), weight=2),
    "server-warden": Scene(WARDEN, drivers.WARDEN, _LOOK, ("paused",), prepare=_LOOK),
    "keeper-warden": Scene(KEEPERS_WARDEN, drivers.KEEPERS_WARDEN, _WRITE, ("ok",), b'[["prepare"'),
    "undo-warden": Scene(KEEPERS_WARDEN, drivers.KEEPERS_WARDEN, _undo, ("ok",), b'[["may_write"', prepare=_WRITE),
    "old-answers": Scene(
        "reader.old_answers",
        drivers.OLD_ANSWERS,
        lambda stage: old_state.start_kernel(stage.world),
        (ORDER, "put"),
        prepare=lambda stage: old_state.leave_an_answer(stage.world),
    ),
}
