"""Tries one thing for `lockgate doctor`, whose order and wording are the client's. It changes no account."""

import json

import trio

from lockgate.capabilities.control import Reported, Try
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.gating import Perform
from lockgate.capabilities.policy import Secret
from lockgate.capabilities.programs import Program
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.scopes import CalendarScope, MailScope, UrlScope
from lockgate.kernel import monitor
from lockgate.kernel.brokers.mail.login import log_in
from lockgate.kernel.core import Kernel
from lockgate.kernel.drivers import Driving, answer_of
from lockgate.kernel.front import Front
from lockgate.kernel.owners import OwnersCall, owners_call
from lockgate.kernel.performing import in_a_worker
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.launch import launch
from lockgate.kernel.requests import calendars, imap
from lockgate.kernel.requests.models import TrialJob
from lockgate.kernel.secrets import SHORTEST_STRUCK
from lockgate.kernel.starting import read_manifest, run_alone, run_screen, struck, with_a_model
from lockgate.kernel.supervisor import Recipe

SECONDS = 30


async def attempt(kernel: Kernel, front: Front, command: Try) -> None:
    draft, about = command.draft if command.what in ("policy", "plugin", "screen") else None, command.about
    table = (await (kernel.policies.current() if draft is None else kernel.policies.compile(draft))).table
    if command.what in ("plugin", "screen"):
        kernel.supervisor.drop_spares()  # one has the code as it was
    match command.what:
        case "policy":
            result = table.model_dump_json()
        case "confinement":
            result = (await kernel.supervisor.confinement(table.sandbox)).model_dump_json()
        case "worker":
            result = (await run_alone(kernel, table, None, command.order.encode())).model_dump_json()
        case "program":
            result = await _run(kernel, Program.model_validate_json(about))
        case "secret":
            if (secret := Secret.model_validate_json(about)) not in table.secrets:
                raise Misuse("the policy does not name that secret")
            result = json.dumps(len(await kernel.secrets.get(secret, table.folder)) >= SHORTEST_STRUCK)
        case "plugin":
            manifest = await read_manifest(kernel, about, Recipe.tool(table, table.resources[about].plugin))
            result = kernel.secrets.strike_json(manifest).decode()
        case "screen":
            report = await run_screen(kernel, table, about, command.order.encode())
            if isinstance(report, Failed):
                raise Failure(report.reason)
            result = ""
        case "notes":
            result = str(len(kernel.store.blobs.list("note")))
        case "route":
            with owners_call(kernel, front) as call:
                job = TrialJob(call.context, about)
                result = (await struck(call.context, with_a_model(job, command.order.encode(), monitor.MODEL))).decode()
        case "tool":
            with owners_call(kernel, front) as call:
                call.order = Perform.model_validate_json(command.order)
                result = (await struck(call.context, in_a_worker(call, {}))).decode()
        case "login":
            with owners_call(kernel, front) as call:
                use, grant = UrlScope(url=about), call.context.grant()
                permit = Permit.by_clearance(use, grant, call.read_so_far, table.default_level)
                body, text = await kernel.http.plain(permit, url=about, **json.loads(command.order))
            result = json.dumps([body.status, body.head(0).headers, text])
        case "imap" | "smtp" | "calendar":
            with owners_call(kernel, front) as call:
                result = await _reach(call, command)
    await front.emit(Reported(parts=(result,)))


async def _reach(call: OwnersCall, command: Try) -> str:
    if command.what == "imap":
        return await imap.ask_as_owner(call, command.about, "check")
    if command.what == "calendar":
        job = Driving(call, call.claim(CalendarScope(name=command.about, write=False)), ())
        return (await answer_of(calendars.CHECKING, job, b"")).decode(errors="replace")
    scope = MailScope(account=command.about, access="send")
    server = await log_in(await call.permit(call.claim(scope), scope), call.context.kernel.secrets, "smtp")
    server.connection.close()
    return json.dumps(server.authenticated)


async def _run(kernel: Kernel, program: Program) -> str:
    """Its input says how it was confined."""
    with trio.move_on_after(SECONDS):
        async with launch(kernel, program) as running:
            await running.feed(json.dumps([running.landlock_abi, running.namespaces]).encode())
            output = b"".join([data async for data in running.stdout])
            if (code := (await running.wait()).code) != 0:
                raise Failure(f"the test program ended with status {code}")
            return kernel.secrets.strike(output.decode(errors="replace"))
    raise Failure("the test did not end")
