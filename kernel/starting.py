"""Starts the workers that are lent no handle: the agent, the judge, screens, and those that only describe or match."""

import functools
import os
from collections.abc import Awaitable

import trio

from lockgate.capabilities import gating
from lockgate.capabilities.blobs import Get, ListBlobs, Put, Remove
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.orders import Describe
from lockgate.capabilities.policy import Table
from lockgate.capabilities.replies import FromGate
from lockgate.capabilities.requests import Failed, ForGate, Unread
from lockgate.capabilities.scopes import ContactsScope
from lockgate.capabilities.values import Value
from lockgate.kernel import monitor
from lockgate.kernel.brokers import files
from lockgate.kernel.context import Context
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.gate.asking import Asking
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit
from lockgate.kernel.requests.models import JudgeJob, ModelJob, prepare_route
from lockgate.kernel.store.access import BlobAccess
from lockgate.kernel.supervisor import Recipe

BUNDLED = ("files", "skills", "web", "shell", "search", "mail", "calendar", "contacts", "memory")


def recipe_of(context: Context, source: gating.Source) -> Recipe:
    """No plugin runs for a task that may not use it."""
    if source.of == "bundled" and source.name in BUNDLED:
        return Recipe.tool(context.table, Plugin(module=f"lockgate.workers.tools.{source.name}"))
    found = context.table.resource("plugin", source.name)
    if source.of != "plugin" or found is None or source.name not in context.last_grant().uses:
        raise Misuse(f"this task may not use {source.name}")
    return Recipe.tool(context.table, found.plugin)


async def describe(asked: Asking, source: gating.Source) -> bytes:
    """Once under each policy."""
    context, recipe = asked.context, recipe_of(asked.context, source)
    known = context.kernel.manifests if context.fixed is None or context.fixed is context.kernel.compiled else {}
    if (key := (context.compiled.serial, source)) not in known:
        known[key] = await read_manifest(context.kernel, source.name if source.of == "plugin" else None, recipe)
    return known[key]


async def read_manifest(kernel: Kernel, name: str | None, recipe: Recipe) -> bytes:
    what = "the bundled tools" if name is None else f"[tools.{name}]"
    plugin, seconds = recipe.spawn.plugin, recipe.spawn.cpu_seconds
    if plugin and plugin.path and not os.path.exists(plugin.path):
        raise Misuse(f"cannot load {what}: {plugin.path} does not exist")
    report: Unread | Failed = Failed(reason=f"it did not load within {seconds} s")
    async with kernel.supervisor.worker(recipe) as worker:
        with trio.move_on_after(seconds):
            report = await converse(worker, Describe(), Unread)
    if isinstance(report, Failed):
        raise Misuse(f"cannot load {what}: {report.reason}")
    return report.model_dump_json().encode()


async def run_screen(kernel: Kernel, table: Table, name: str, order: bytes) -> Unread | Failed:
    if name not in table.screens:
        return Failed(reason="the policy no longer has it")
    return await run_alone(kernel, table, table.screens[name], order)


async def run_alone(kernel: Kernel, table: Table, plugin: Plugin | None, order: bytes) -> Unread | Failed:
    """A worker that may ask for nothing."""
    async with kernel.supervisor.worker(Recipe.tool(table, plugin), spare=plugin is not None) as worker:
        with trio.move_on_after(table.limits.tool_seconds):
            return await converse(worker, order, Unread)
    return Failed(reason=f"it took longer than {table.limits.tool_seconds} s")


async def start(asked: Asking, request: gating.Start) -> bytes:
    """The gate keeps the time of an agent, a judge and the matching of names."""
    context, order = asked.context, asked.body
    if request.worker == "screen":
        return await struck(context, run_screen(context.kernel, context.table, request.screen, order))
    if request.worker == "document":
        return await struck(context, run_alone(context.kernel, context.table, None, order))
    if request.worker == "names":
        return await start_reading(asked, request)
    if context.session.record.gateway:
        raise Misuse("nothing of a gateway's session goes to a model")
    if request.worker in ("judge", "planner"):
        route = context.table.judge_route if request.worker == "judge" else context.table.plan_route
        return await struck(context, with_a_model(JudgeJob(context, route), order, monitor.MODEL))
    return await struck(context, with_a_model(ModelJob(context), order, _agents_table(asked)))


async def start_reading(asked: Asking, request: gating.Start) -> bytes:
    """Nothing of the address book but the addresses of those who are named reaches the gate."""
    context, job, book = asked.context, Job(asked.context), asked.context.table.resource("contacts", "contacts")
    if request.worker != "names" or book is None or book.path is None:
        raise Misuse("there is no address book to read")
    permit = Permit.by_clearance(ContactsScope(), context.grant(), context.label, context.label.level)
    try:
        job.add(files.open_file(permit)[0])
        async with context.kernel.supervisor.worker(Recipe.tool(context.table, None)) as worker:
            answer = functools.partial(monitor.answer, monitor.STREAMS, job)
            return await struck(context, converse(worker, asked.body, Unread, answer))
    finally:
        await job.close_all()


def _agents_table(asked: Asking) -> monitor.Table:
    context, secrets = asked.context, asked.context.kernel.secrets
    transcript = BlobAccess(context.kernel.store.blobs, secrets, context.session.id, append=("transcript",))

    async def to_the_gate(job: Job, request: ForGate) -> Value:
        body = secrets.strike_json(said := request.model_dump_json().encode())
        heard = gating.Heard(versions=context.versions(), struck=body != said)
        reply: FromGate = codec_of(FromGate).decode(await context.consult(heard, asked.id, body))
        return reply

    blob_requests: monitor.Table = dict.fromkeys((Put, Get, ListBlobs, Remove), transcript.answer)
    return {**monitor.MODEL, **blob_requests, ForGate: to_the_gate}


async def with_a_model(job: ModelJob, order: bytes, table: monitor.Table) -> Value:
    kernel, route = job.context.kernel, job.route()
    try:
        await prepare_route(kernel.http, route, job.context.table.folder)
        async with kernel.supervisor.worker(Recipe.agent(job.context.table, route.api)) as worker:
            return await converse(worker, order, Unread, functools.partial(monitor.answer, table, job))
    finally:
        await job.close_all()


async def struck(context: Context, report: Awaitable[Value]) -> bytes:
    return context.kernel.secrets.strike_json((await report).model_dump_json().encode())
