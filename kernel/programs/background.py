"""A command that outlasts its call. It is a call of its own, with an intent, a handle and an outcome.

Between two periods it stands still, so that another writer's changes come after its own, and it starts each period
under the label, the hidden files and the guards of that moment.
"""

import contextlib
import os
from dataclasses import replace

import trio

from lockgate.capabilities.control import SetAside
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.gating import InBackground, Ruled, Use
from lockgate.capabilities.programs import Exit
from lockgate.capabilities.scopes import ShellScope
from lockgate.capabilities.stored.record import new_id
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.values import Value
from lockgate.kernel.call import Call
from lockgate.kernel.context import Context
from lockgate.kernel.errors import reason_for
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.backgrounds import Pausable
from lockgate.kernel.programs.extent import GrantedExtent, extent_of
from lockgate.kernel.programs.looking import Watch
from lockgate.kernel.programs.output import Output
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.running import started
from lockgate.kernel.programs.tether import SECONDS_TO_END, Running, is_silent
from lockgate.kernel.programs.watch import POLL_SECONDS, wanted_file, watched
from lockgate.kernel.secrets import Striker

LIFE_SECONDS = 7 * 86_400


class _Unattended(Context):
    """It has no front end, and starts the session's gate for each question."""

    call: Call

    async def consult(self, question: Value, within: int, body: object = b"") -> bytes:
        assert isinstance(question, Use) and self.consult_alone is not None
        order = self.call.order
        return await self.consult_alone(self, InBackground(tool=order.tool, arguments=order.arguments, use=question))

    async def tell_set_aside(self, event: SetAside) -> None:
        self.spending.set_aside.append(event)


class Background(Pausable):
    def __init__(self, starter: Call, extent: GrantedExtent) -> None:
        its = starter.context
        super().__init__(its.session.id, replace(extent, background=True).lasting(LIFE_SECONDS))
        context = _Unattended(its.kernel, its.session, its.front, parent=its.parent, consult_alone=its.consult_alone)
        self.call = context.call = Call(context, starter.order.model_copy(update={"call": new_id()}), 0)
        context.beyond_undo, self._proxy = its.beyond_undo, Proxy(its.kernel, extent.name, extent.services)
        self.output, self.notes, self.refusals = Output(), list[str](), dict[str, None]()
        self.exit, self._drained = Exit(code=0, offence="was told to stop"), trio.Event()

    async def live(self, permit: Permit, scope: ShellScope, folder: str) -> None:
        """Whatever goes wrong ends only this command."""
        call, kernel, session = self.call, self.call.context.kernel, self.call.context.session
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            stack.callback(self.ended.set)
            stack.enter_context(kernel.sessions.use(session.id))
            with session.change():
                call.record(Ruled(verdict="allow", rule="background", reason="It goes on.", target=scope.command))
                session.begin(call.id)
            stack.callback(session.finish, call.id, "ok")
            stack.callback(kernel.handles.revoke_call, call.id)
            try:
                group = stack.enter_context(kernel.backgrounds.group(session.id, call.id, found=True, loopback=True))
                self.extent, claims = replace(self.extent, group=group), call.present(call.mint(scope, LIFE_SECONDS))
                self.refusals = stack.enter_context(self._proxy.open_for(call, claims))
                with self.life:
                    await self._in_periods(permit, folder, scope.command)
            except Exception as error:
                reason = str(error) if isinstance(error, Refuse | Failure) else reason_for(error)
                self.exit = Exit(code=0, offence=f"could not go on: {reason}")

    async def _in_periods(self, permit: Permit, folder: str, command: str) -> None:
        running: Running | None = None
        async with tasks() as nursery:
            while True:
                async with self.turn:
                    with trio.CancelScope() as self.period:
                        if self.turn.statistics().tasks_waiting:
                            continue
                        async with watched(permit, self.call, self.extent, LIFE_SECONDS) as watch:
                            watch.notes = self.notes
                            if running is None:
                                with trio.CancelScope(shield=True):
                                    running = await nursery.start(self._run, watch, folder, command)
                            assert running is not None
                            await self._follow(running, watch)
                await trio.sleep(0 if self.period.cancel_called else 3 * POLL_SECONDS)  # for whoever wants the folder

    async def _run(self, watch: Watch, folder: str, command: str, task_status: trio.TaskStatus[Running]) -> None:
        kernel, self._hidden = self.call.context.kernel, watch.hidden
        async with started(kernel, self.extent, watch, self._proxy) as running:
            task_status.started(running)
            if offence := await self.output.collect(running, folder, command, Striker(kernel.secrets)):
                self._end(offence)
            self._drained.set()
            await trio.sleep_forever()

    async def _follow(self, running: Running, watch: Watch) -> None:
        """Until it ends, or a program that is not of its group wants the folder."""
        if not watch.hidden.keys() <= self._hidden.keys():
            self._end(Exit(code=0, offence="could have read a file that must now be hidden from it; start it again"))
        wanted = wanted_file(self.call.context.kernel, self.call.id, self.session)
        try:
            while await self._is_still_granted() and not os.path.exists(wanted):
                running.begin(watch.journal)
                if not is_silent(running.warden):
                    break
                await trio.sleep(POLL_SECONDS)
        finally:
            with trio.CancelScope(shield=True):
                if not await running.pause():
                    with trio.move_on_after(0 if self.life.cancel_called else SECONDS_TO_END):
                        await self._drained.wait()
                    self._end(await running.wait())

    async def _is_still_granted(self) -> bool:
        """Its confinement was fixed when it started."""
        context = self.call.context
        lapsed, grant = (await context.refresh()).lapsed, context.last_grant()
        if lapsed or "shell" not in grant.uses or extent_of("shell", grant).confinement != self.extent.confinement:
            self._end(Exit(code=0, offence="ran out of its task's time" if lapsed else "outlived its grant"))
        return not self.life.cancel_called

    def _end(self, how: Exit) -> None:
        self.exit = self.exit if self.life.cancel_called else how
        self.life.cancel()
