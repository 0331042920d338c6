"""What a worker does once it is confined: load its plugin, wait for its one order, and report."""

import compileall
import dataclasses
import functools
import os
import select
import socket
import typing

from lockgate import sandbox
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.mcp import ConnectMcp
from lockgate.capabilities.orders import Describe, Invoke
from lockgate.capabilities.relayed import (
    ORDERS,
    Check,
    Converse,
    Judge,
    MakePlan,
    MatchNames,
    Order,
    Probe,
    Probed,
    ReadDocument,
    Relayed,
    Screen,
    TryRoute,
)
from lockgate.capabilities.replies import REPLIES
from lockgate.capabilities.requests import Failed, Item, Report, Request
from lockgate.workers import plugins
from lockgate.workers.channel import Channel
from lockgate.workers.rehearsal import Rehearsal

_LULL_SECONDS = 0.02

_rehearsal = functools.cache(Rehearsal)


def preload(api: str | None) -> None:
    """Do once, in a template, what each of its workers would otherwise do again."""
    if api == "parts":
        return
    ORDERS.build()
    REPLIES.build()
    for message in (Item, *typing.get_args(Request | Report | Relayed)):
        message.model_rebuild()
    if api is None:
        _rehearsal()
        # A worker cannot write a cache, so it would compile these at every call. Compiling runs none of their code.
        if os.access(folder := os.path.dirname(__file__), os.W_OK):
            compileall.compile_dir(folder, quiet=2)
    elif api == "mcp":
        from lockgate.workers.mcp import client  # noqa: F401
    else:
        from lockgate.workers.agent import apis, loop  # noqa: F401

        apis.preload(api)


def work(connection: socket.socket, plugin: Plugin | None) -> None:
    loaded = None if plugin is None else plugins.load(plugin)
    if loaded is not None:
        _use_the_wait(connection, loaded)
    channel = Channel(connection)
    channel.report(_obey(channel.order(), channel, loaded))
    # It waits to be killed. Ending by itself would take a processor from the kernel just as that reads the report.
    connection.recv(1)


def _use_the_wait(connection: socket.socket, loaded: plugins.Loaded) -> None:
    """Until the order comes, do what would otherwise follow it."""

    def hurried(seconds: float = 0) -> bool:
        return bool(select.select([connection], [], [], seconds)[0])

    plugins.prepare(loaded, hurried)
    if not hurried():
        _rehearsal().play()
    # Most of this goes unused, so it is not done while calls follow one another closely.
    if not hurried(_LULL_SECONDS):
        plugins.prepare(loaded, hurried, thoroughly=True)


def _obey(order: Order, channel: Channel, loaded: plugins.Loaded | None) -> Report | Relayed:
    match order:
        case Describe() if loaded is not None:
            return plugins.describe(loaded)
        case Invoke() if loaded is not None:
            return plugins.invoke(loaded, channel, order)
        case Screen() if loaded is not None:
            from lockgate.workers.screens.run import run_screens

            return run_screens(loaded, order)
        case MatchNames():
            from lockgate.workers.names import match_names

            return match_names(channel, order)
        case ConnectMcp():
            from lockgate.workers.mcp.client import serve

            return serve(channel, order)
        case Judge():
            from lockgate.workers.judge import judge

            return judge(channel, order)
        case MakePlan():
            from lockgate.workers.planner import make_plan

            return make_plan(channel, order)
        case Converse():
            from lockgate.workers.agent.loop import converse

            return converse(channel, order)
        case TryRoute():
            from lockgate.workers.agent.trial import try_route

            return try_route(channel)
        case ReadDocument():
            from lockgate.workers.attached import read_document

            return read_document(order.data)
        case Probe():
            checks = sandbox.self_test(order.canary_file, order.other_pid)
            return Probed(checks=tuple(Check(**dataclasses.asdict(check)) for check in checks))
    return Failed(reason=f"{order.kind} needs a plugin")
