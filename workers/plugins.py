"""Loads a plugin, describes its tools and runs one. Whatever its code does, the outcome is one report."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import itertools
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import TypeVar

from pydantic import ValidationError

from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.orders import Invoke
from lockgate.capabilities.relayed import Described
from lockgate.capabilities.requests import Failed, Returned
from lockgate.capabilities.specs import ToolSpec
from lockgate.capabilities.values import first_fault
from lockgate.workers import environments
from lockgate.workers.channel import Channel
from lockgate.workers.declare import Tool, declared
from lockgate.workers.errors import ToolError, explain, failed
from lockgate.workers.handles import Link
from lockgate.workers.results import returned
from lockgate.workers.screens.declare import DeclaredScreen, declared_screens
from lockgate.workers.signatures import Signature

_PRIVATE_NAME = "lockgate_plugin"
"""Under its own name, a plugin called calendar.py would stand in for the standard library's module."""

_signature = functools.cache(Signature)

_Declared = TypeVar("_Declared", Tool, DeclaredScreen)


@dataclass(frozen=True)
class Loaded:
    package: str
    tools: tuple[Tool, ...] = ()
    failure: Failed | None = None
    screens: tuple[DeclaredScreen, ...] = ()
    likely_imports: tuple[str, ...] = ()
    """From a bundled module's `_LIKELY_IMPORTS`: needed by most calls, and too slow to load for its manifest."""
    around_call: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def load(plugin: Plugin) -> Loaded:
    """Import a plugin. A failure is kept, to be reported when the worker gets its order."""
    name = plugin.module or _module_name(plugin.path or "")
    first_tool, first_screen = len(declared), len(declared_screens)
    try:
        around_call = _audit(plugin, name) if plugin.audit else contextlib.nullcontext
        environments.enter(plugin)
        module = importlib.import_module(name) if plugin.module else _import_path(name, plugin.path or "")
        tools = _belonging_to(module, declared, first_tool)
        screens = _belonging_to(module, declared_screens, first_screen)
        likely = vars(module).get("_LIKELY_IMPORTS", ())
        return Loaded(name, tools, screens=screens, likely_imports=likely, around_call=around_call)
    except BaseException as error:
        return Loaded(name, failure=failed(f"The plugin did not load: {explain(error, name)}"))


def describe(loaded: Loaded) -> Described | Failed:
    if loaded.failure:
        return loaded.failure
    if not loaded.tools:
        return failed("The plugin has no tools. Put @tool, from lockgate.workers, on a function.")
    name, count = Counter(tool.name for tool in loaded.tools).most_common(1)[0]
    if count > 1:
        return failed(f"The plugin has {count} tools named {name}. Give each a name of its own.")
    try:
        return Described(tools=tuple(map(_spec, loaded.tools)))
    except ValidationError as error:
        return failed(f"The plugin is over a limit ({first_fault(error)}).")
    except BaseException as error:
        return failed(explain(error, loaded.package))


def invoke(loaded: Loaded, channel: Channel, order: Invoke) -> Returned | Failed:
    if loaded.failure:
        return loaded.failure
    tool = next((tool for tool in loaded.tools if tool.name == order.tool), None)
    if tool is None:
        return failed(f"The plugin no longer has a tool named {order.tool}.")
    try:
        with loaded.around_call(), _output_for(order):
            value = tool.function(**_signature(tool).bind(Link(channel), order))
            return returned(_finish(value) if inspect.isawaitable(value) else value, order.drop_security_messages)
    except BaseException as error:
        return failed(explain(error, loaded.package))


def prepare(loaded: Loaded, hurried: Callable[[], bool], *, thoroughly: bool = False) -> None:
    """Read signatures and load libraries ahead of the order. A fault in one is reported by a call that needs it."""
    for tool in itertools.takewhile(lambda _: not hurried(), loaded.tools):
        with contextlib.suppress(Exception):
            signature = _signature(tool)
            if thoroughly and not signature.plain:
                _ = signature.model
    for name in itertools.takewhile(lambda _: thoroughly and not hurried(), loaded.likely_imports):
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def _audit(plugin: Plugin, name: str) -> Callable[[], contextlib.AbstractContextManager[None]]:
    from lockgate.workers.audit import Audit

    return Audit(plugin, name.partition(".")[0]).call


def _output_for(order: Invoke) -> contextlib.AbstractContextManager[None]:
    if not order.watched:
        return contextlib.nullcontext()
    from lockgate.workers.watched import showing_output

    return showing_output()


def _module_name(path: str) -> str:
    """A package keeps its name where that is free, since its modules may import one another by it."""
    name = os.path.basename(path.rstrip("/"))
    free = name.isidentifier() and name not in sys.modules and name not in sys.stdlib_module_names
    return name if free else _PRIVATE_NAME


def _import_path(name: str, path: str) -> ModuleType:
    """Import without sys.path, because the folder around `path` cannot be read."""
    is_package = os.path.isdir(path)
    source = os.path.join(path, "__init__.py") if is_package else path
    if not os.path.isfile(source):
        raise ToolError(f"there is no file {source}.")
    spec = importlib.util.spec_from_file_location(
        name,
        source,
        loader=SourceFileLoader(name, source),
        submodule_search_locations=[path] if is_package else None,
    )
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _belonging_to(module: ModuleType, everything: Sequence[_Declared], start: int) -> tuple[_Declared, ...]:
    """Those that its own code has declared since `start`, and those that it imports by name."""
    named = {id(value) for value in vars(module).values()}
    return tuple(
        one
        for index, one in enumerate(everything)
        if id(one.function) in named
        or (index >= start and f"{one.function.__module__}.".startswith(f"{module.__name__}."))
    )


def _spec(tool: Tool) -> ToolSpec:
    try:
        return _signature(tool).spec()
    except ValidationError as error:
        fault = first_fault(error)
    except Exception as error:
        # pydantic goes on to advise settings that a tool's author cannot reach.
        fault = str(error).partition("\n")[0].partition(". Set `")[0]
    raise ToolError(f"{tool.name} cannot be a tool: {fault}.")


def _finish(pending: Awaitable[object]) -> object:
    import asyncio

    async def wait() -> object:
        return await pending

    return asyncio.run(wait())
