"""A session's spare: a process confined as its last command was, which waits for the next.

It has had no command and has opened nothing of the person's. It serves only that session, only under the very
same plan, and only while every path that its rules and mounts were made from is what it was.
"""

import contextlib
import functools
import os
from dataclasses import dataclass, field

import trio

from lockgate.capabilities.programs import Program
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.launch import plan_of
from lockgate.kernel.programs.tether import Running
from lockgate.sandbox.programs.layout import ancestors, within
from lockgate.sandbox.programs.messages import Order, Plan
from lockgate.sandbox.programs.system import system_paths
from lockgate.workers.keeper.inotify import Mounts
from lockgate.workers.keeper.stamps import FileStamps

MAX_SPARES = 4
KEPT_SECONDS = 30
"""For this long no other session takes a spare's place, so that a crowd does not make them only to drop them."""
PAUSE_SECONDS = 0.005
"""Left for the last call's result to be handed over."""


@dataclass(frozen=True)
class Spare:
    plan: Plan
    running: Running
    stamps: FileStamps
    mounts: Mounts
    namespaces: bool
    """What the stamps assumes."""
    made: float = field(default_factory=trio.current_time)

    def is_current(self) -> bool:
        return self.running.namespaces == self.namespaces and not self.mounts.have_changed() and self.stamps.holds()


async def prepare(kernel: Kernel, session: str, program: Program, namespaces: bool) -> None:
    """It takes the place of the session's last, and past the limit, of the oldest."""
    with contextlib.suppress(OSError):
        plan, wardens = plan_of(kernel, program), kernel.supervisor.wardens(kernel.policy.table.sandbox)
        await trio.sleep(PAUSE_SECONDS)
        others = [one for name, one in wardens.spares.items() if name != session]
        if len(others) >= MAX_SPARES and trio.current_time() - others[0].made < KEPT_SECONDS:
            return
        mounts, stamps = Mounts(), await trio.to_thread.run_sync(_basis_of, plan, namespaces)
        spare = Spare(plan, Running(wardens.fork(), plan), stamps, mounts, namespaces)
        with contextlib.ExitStack() as undo:
            undo.callback(spare.running.close)
            if program.waits:
                await spare.running.give(Order(program.argv, program.environment))
            undo.pop_all()
        oldest = [name for name in wardens.spares if name != session][: 1 - MAX_SPARES]
        for old in wardens.spares.keys() & {session, *oldest}:
            wardens.spares.pop(old).running.close()
        wardens.spares[session] = spare


def _basis_of(plan: Plan, namespaces: bool) -> FileStamps:
    """Without namespaces, each entry of a folder above a hidden path has a rule of its own."""
    stamps, granted = FileStamps(), frozenset((*plan.readable, *plan.writable))
    for path in (*granted, plan.folder or "/"):
        stamps.note_place(path)
    for path in (*plan.hidden, *_holders_of_settings()):
        stamps.note(path)
    for folder in {folder for path in plan.hidden for folder in ancestors(path)}:
        if not namespaces and within(folder, granted):
            stamps.note(folder)
        else:
            stamps.note_place(folder)
    return stamps


@functools.cache
def _holders_of_settings() -> set[str]:
    """A file such as /etc/passwd is replaced to be changed, and a rule stays with the old one."""
    return {os.path.dirname(path) for path in system_paths() if os.path.isfile(path)}
