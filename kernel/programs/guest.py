"""Runs a guest: an unmodified agent, confined as the shell is, for one call that lasts as long as it does.

It holds all that its folders, its home and Lockgate's tools have given it. So before each of its requests, and before
each reply, the session, its folders and its home all take the one label that covers that.
"""

import contextlib
import fcntl
import fnmatch
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import trio

from lockgate.capabilities.control import Exec, Exited
from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.gating import Heard
from lockgate.capabilities.labels import Label
from lockgate.capabilities.programs import Exit
from lockgate.capabilities.proxying import AskAsGuest, McpMessage
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.replies import Response
from lockgate.capabilities.requests import Failed, Item, Returned
from lockgate.capabilities.scopes import ShellScope
from lockgate.kernel import drivers
from lockgate.kernel.brokers.guest_body import sifted_body
from lockgate.kernel.brokers.model_body import parsed_body
from lockgate.kernel.call import Call
from lockgate.kernel.jobs import Job
from lockgate.kernel.programs.extent import GrantedExtent, extent_of
from lockgate.kernel.programs.proxy import Proxy
from lockgate.kernel.programs.running import started
from lockgate.kernel.programs.tether import Running
from lockgate.kernel.programs.watch import label_of, watched
from lockgate.kernel.requests.models import prepare_route, send_to_model

LIFE_SECONDS = 30 * 86_400
SECONDS_TO_CLAIM, RECHECK_SECONDS = 10, 0.5
MAX_NOTES = 40
_SEARCHES = re.compile(r"(?i)search|online")
"""Some models search the web unasked, and their names say so. No pattern allows one."""


async def host_guest(call: Call) -> Returned | Failed:
    context, kernel, scope = call.context, call.context.kernel, ShellScope(command="")
    command, context.guest, call.read_own_writing = context.guest, None, True
    if command is None:
        raise ProtocolError("the front end has asked for no guest")
    try:
        permit = await call.permit(claims := call.present(call.mint(scope, LIFE_SECONDS)), scope)
        extent = _as_guest(extent_of("shell", permit.grant), command, os.path.join(kernel.state_path, "homes"))
        grouped = kernel.backgrounds.group(context.session.id, call.id, found=True)
        with _home_labels(extent, call) as labels, grouped as group:
            guest, extent = _Guest(call, labels), replace(extent, group=group)
            requests: drivers.Table = {AskAsGuest: guest.ask_model, McpMessage: guest.ask_gate}
            proxy = Proxy(kernel, extent.name, extent.services, requests)
            async with watched(permit, call, extent, SECONDS_TO_CLAIM) as watch:
                with proxy.open_for(call, claims) as refusals:
                    guest.spread_label()
                    async with started(kernel, extent, watch, proxy, context.front.streams) as running:
                        ended = await guest.follow(running, extent)
    except (Refuse, Misuse) as error:
        return Failed(reason=str(error)[:2_000])
    await context.front.emit(Exited(status=ended.code, stopped=ended.offence))
    notes = (*(f"A connection was refused: {one}" for one in refusals), *guest.notes)
    return Returned(items=tuple(Item(text=note) for note in notes), error=bool(ended.code))


def _as_guest(shell: GrantedExtent, command: Exec, homes: str) -> GrantedExtent:
    confined = shell.confined.model_copy(
        update={"command": command.argv, "env": command.environment | shell.confined.env}
    )
    entry = shell.entry.model_copy(update={"seconds": LIFE_SECONDS})
    return replace(shell, confined=confined, entry=entry, home=os.path.join(homes, command.home))


@contextlib.contextmanager
def _home_labels(extent: GrantedExtent, call: Call) -> Iterator[BinaryIO]:
    """A line for each label that its home has had. The file is its lock too, and lies out of the guest's reach."""
    os.makedirs(home := str(extent.home), 0o700, exist_ok=True)
    with open(os.path.join(home, "labels-1.jsonl"), "a+b", buffering=0) as labels:
        try:
            fcntl.flock(labels, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refuse("failed", "another run is using its home folder; give this one its own with --home") from None
        labels.seek(0)
        *whole, torn = labels.read().split(b"\n")
        labels.truncate(labels.tell() - len(torn))  # nothing under that label was handed over
        for line in whole:
            call.has_read(sourced(call.context.table, "its home folder", Label.model_validate_json(line)))
        yield labels


class _Guest:
    def __init__(self, call: Call, home_labels: BinaryIO) -> None:
        self._call, self._context, self._home_labels = call, call.context, home_labels
        self._spread: Label | None = None
        self.notes: dict[str, None] = {}

    async def follow(self, running: Running, extent: GrantedExtent) -> Exit:
        """Its confinement was fixed when it started, so it runs only while all of that is still granted."""
        while True:
            with trio.move_on_after(RECHECK_SECONDS):
                return await running.wait()
            lapsed, grant = (await self._context.refresh()).lapsed, self._context.last_grant()
            now = extent_of("shell", grant) if grant.table.resource("shell", "shell") else None
            if lapsed or now is None or not ({*extent.folders} <= {*now.folders} and now.read_only == extent.read_only):
                return Exit(code=-9, offence="ran out of time" if lapsed else "lost a folder to a change of policy")
            self.spread_label()

    def spread_label(self) -> Label:
        call, context, session = self._call, self._context, self._context.session
        call.has_read(context.join(label_of(context.kernel, call.id), context.label))
        if (label := call.read_so_far) != self._spread:
            self._home_labels.write(label.model_copy(update={"sources": ()}).model_dump_json().encode() + b"\n")
            os.fsync(self._home_labels.fileno())
            with session.change():
                labels = context.kernel.store.file_labels
                labels.mark([mark for mark in labels.marks() if mark.call == call.id], label)
                session.relabel(context.join(session.label, label))
            session.changed()
            self._spread = label
        return label

    async def ask_gate(self, job: Job, request: McpMessage) -> McpMessage:
        context, reads = self._context, self.spread_label()
        context.will_show(reads.level)
        text = context.kernel.secrets.strike(request.text)
        heard = Heard(versions=context.versions(), struck=text != request.text, reads=reads)
        reply = McpMessage.model_validate_json(await context.consult(heard, self._call.within, text.encode()))
        self.spread_label()
        return reply

    async def ask_model(self, job: Job, request: AskAsGuest) -> Response:
        """On the first cleared route with its API and the model that it names, or else the first with its API."""
        context, table = self._context, self._context.grant().table
        try:
            fields = parsed_body(context.kernel.secrets.strike_bytes(job.unstage(b"")))
            level, wanted, usage = self.spread_label().level, str(fields.get("model")), context.spending.usage
            routes = [one for one in table.guest_routes if one.api == request.api]
            if not (cleared := [one for one in routes if not table.levels.above(level, one.clearance)]):
                raise ValueError(f'no route in [models] has api = "{request.api}" and is cleared for {level}')
            if usage.input_tokens + usage.output_tokens >= table.limits.exec_tokens:
                raise ValueError(f"it has used the {table.limits.exec_tokens:,} tokens of `exec_tokens` in [limits]")
            patterns = ((one, it) for one in cleared for it in one.other_models if not _SEARCHES.search(wanted))
            named = [one for one in cleared if one.model == wanted]
            named += [one for one, pattern in patterns if fnmatch.fnmatchcase(wanted, pattern)]
            route = (named or cleared)[0]
            body, left_out = sifted_body(route, fields | {"model": wanted if named else route.model})
        except ValueError as error:
            self._note(reason := f"A request to the model was refused: {error}.")
            raise Refuse("denied", reason) from None
        for name in left_out:
            self._note(f"Left out of its requests to the model: {name[:60]}.")
        await prepare_route(context.kernel.http, route, table.folder)
        if table.levels.above(self.spread_label().level, route.clearance) or context.versions().lapsed:
            raise Refuse("rerouted", "the session's label rose meanwhile, or its time ran out")
        data = json.dumps(body, allow_nan=False, separators=(",", ":")).encode()
        return await send_to_model(job, route, data, {"anthropic-beta": request.betas} if request.betas else {})

    def _note(self, note: str) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes[note] = None
