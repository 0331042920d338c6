"""Makes a process with every layer in force, which becomes a program once it is released. Or raises Unconfinable."""

import fcntl
import os
import signal
import socket
import termios
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from lockgate.sandbox import Unconfinable, bpf, check_host, privileges, seccomp
from lockgate.sandbox.errors import required
from lockgate.sandbox.landlock import Ruleset
from lockgate.sandbox.limits import apply_program_limits
from lockgate.sandbox.linux import architecture, close_from, syscall
from lockgate.sandbox.programs import access, isolation, rules
from lockgate.sandbox.programs.autorun import Autorun
from lockgate.sandbox.programs.descriptors import Identity, closed
from lockgate.sandbox.programs.layout import Layout, Unhidden
from lockgate.sandbox.programs.messages import Plan
from lockgate.sandbox.programs.notifications import Listener
from lockgate.sandbox.programs.private import Private
from lockgate.sandbox.programs.system import system_paths
from lockgate.sandbox.warden.environment import variables
from lockgate.sandbox.warden.executables import Blanks
from lockgate.sandbox.warden.tree import require_sight

LOWEST_ABI = 2
"""It came with Linux 5.19, as did the seccomp flag that keeps a signal from making the warden do a call twice."""
_RELEASE = 3
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Host:
    """What is worked out once for every warden."""

    abi: int
    namespaces: bool
    system: tuple[str, ...]
    plain_filter: bytes
    hiding_filter: bytes

    @classmethod
    def probe(cls, max_abi: int | None, want_namespaces: bool) -> Self:
        abi = check_host() if max_abi is None else min(check_host(), max_abi)
        if abi < LOWEST_ABI:
            raise Unconfinable(
                f"programs need Landlock ABI {LOWEST_ABI} (Linux 5.19 or later): "
                f"at ABI {abi} no file can be moved to another folder"
            )
        with required("probe for namespaces"):
            namespaces = want_namespaces and isolation.available()
        plain, hiding = (
            bpf.assemble(rules.rules(namespaces=namespaces, hiding=hiding), rules.DEFAULT, architecture())
            for hiding in (False, True)
        )
        Autorun().bars_link("/")  # compiles its patterns once, and not in each warden
        return cls(abi, namespaces, system_paths(), plain, hiding)


@dataclass(frozen=True)
class Started:
    pid: int
    listener: Listener
    layout: Layout
    masks: dict[str, Identity]
    blanks: Blanks
    file_bytes: int
    unhidden: Sequence[int]
    pipe: int

    def release(self) -> None:
        with suppress(BrokenPipeError):  # it did not wait, or has died
            os.write(self.pipe, b".")


def start(host: Host, plan: Plan, private: Private, streams: Sequence[int], own_hosts: Sequence[str]) -> Started:
    _check_words(plan)
    with required("reach a path granted to the program"):
        layout, unhidden = _lay_out(host, plan, private)
        environment = variables(plan, private, layout, own_hosts)
        masks = isolation.arrange(layout, private.path, plan.memory_bytes) if host.namespaces else {}
        privileges.forbid_new_privileges()
        privileges.drop_capabilities()
        ruleset = access.program_rules(layout, host.abi, namespaces=host.namespaces)
        for terminal in filter(os.isatty, streams):  # so that /dev/stdout opens
            ruleset.allow(terminal, access.DEVICE)
        blanks = Blanks(() if host.namespaces else layout.writable & layout.split, ruleset)
        access.bound_warden(layout, host.abi, private.homes, private.descriptor)
    if not host.namespaces:
        require_sight()
    program = host.hiding_filter if layout.hidden else host.plain_filter
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with required("start the program"), ours, closing(ruleset):
        held, pipe = os.pipe()
        with theirs, closed(held):
            if (pid := os.fork()) == 0:
                whole = replace(plan, folder=plan.folder or private.home, environment=environment)
                _become_program(whole, held, streams, ruleset, program, theirs)
        return Started(pid, _take_listener(pid, ours), layout, masks, blanks, plan.file_bytes, unhidden, pipe)


def _check_words(plan: Plan) -> None:
    words = (*plan.argv, *plan.environment, *plan.environment.values(), plan.folder or "")
    if any("\0" in word for word in words):
        raise Unconfinable("a program's command, folder and environment cannot hold a NUL character")
    try:
        os.fsencode("".join((*words, *plan.readable, *plan.writable, *plan.hidden, *plan.frozen)))
    except UnicodeEncodeError:
        raise Unconfinable("a program's command, environment or paths are not valid text") from None
    if not plan.argv[0]:
        raise Unconfinable("a program's command cannot be empty")
    if any(not name or "=" in name for name in plan.environment):
        raise Unconfinable("the name of an environment variable cannot be empty or hold '='")


def _lay_out(host: Host, plan: Plan, private: Private) -> tuple[Layout, list[int]]:
    """Also gives the places in `plan.optional` of the paths that this host cannot hide."""
    unhidden: list[int] = []
    while True:
        try:
            layout = Layout.of(plan, host.system, private.folders, isolation.SCRATCH if host.namespaces else ())
            if plan.optional and not host.namespaces:
                access.program_rules(layout, host.abi, namespaces=False).close()
            return layout, unhidden
        except Unhidden as error:
            if error.path not in plan.optional:
                raise
            unhidden.append(plan.optional.index(error.path))
            plan = replace(plan, hidden=[path for path in plan.hidden if path != error.path])


def _take_listener(pid: int, child: socket.socket) -> Listener:
    message, descriptors, _, _ = socket.recv_fds(child, 8192, 1)
    if not descriptors:
        raise Unconfinable(message.decode(errors="replace") or "the program was killed as it started")
    with required("read a program's system calls, which needs kernel.yama.ptrace_scope to be 0 or 1"):
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    child.send(b"go")
    return Listener(descriptors[0])


def _become_program(
    plan: Plan, held: int, streams: Sequence[int], ruleset: Ruleset, program: bytes, warden: socket.socket
) -> NoReturn:
    try:
        assert plan.folder is not None
        try:
            with required("enter the program's folder"):
                os.chdir(plan.folder)
                os.chdir("/")  # while it waits, it keeps no disk from being unmounted
            with required("confine the program"):
                listener = _confine(plan, streams, ruleset, program)
        except Unconfinable as error:
            warden.send(str(error).encode(errors="replace"))
        else:
            socket.send_fds(warden, [b"listener"], [listener])
            if warden.recv(16):
                os.dup2(held, _RELEASE, inheritable=False)
                close_from(_RELEASE + 1)
                if plan.waits or os.read(_RELEASE, 1):
                    os.chdir(plan.folder)
                    _execute(plan.argv, plan.environment)
    finally:
        os._exit(126)


def _confine(plan: Plan, streams: Sequence[int], ruleset: Ruleset, program: bytes) -> int:
    os.setsid()
    privileges.die_with_parent(os.getppid())
    for number, descriptor in enumerate((*streams[:2], streams[1 if plan.joins_errors else 2])):
        os.dup2(descriptor, number)
    if (terminal := next(filter(os.isatty, range(3)), None)) is not None:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    syscall("prctl", privileges.PR_SET_DUMPABLE, 1)
    ruleset.enforce()
    apply_program_limits(plan.memory_bytes, plan.cpu_seconds, plan.file_bytes)
    if plan.pausable:
        seccomp.install(bpf.assemble(rules.PAUSABLE, bpf.ALLOW, architecture()))
    return seccomp.install_with_listener(program)


def _execute(argv: Sequence[str], environment: dict[str, str]) -> NoReturn:
    """Fails as a shell does: with a line on standard error, and status 127 or 126."""
    name, failure = argv[0], None
    folders = [""] if "/" in name else environment.get("PATH", _USUAL_PATH).split(os.pathsep)
    for folder in folders:
        try:
            os.execve(os.path.join(folder, name), list(argv), environment)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            failure = failure or error.strerror
    os.write(2, os.fsencode(f"{name}: {failure or 'command not found'}\n"))
    os._exit(126 if failure else 127)
