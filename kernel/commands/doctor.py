"""Tests the confinement from inside a worker, and checks that what the policy names is there."""

import os
import tempfile
from collections.abc import Iterator

import trio

from lockgate.capabilities.commands import Diagnose
from lockgate.capabilities.events import Finding
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.orders import Probe, Screen
from lockgate.capabilities.policy import Secret, Table
from lockgate.capabilities.requests import Failed, Probed
from lockgate.kernel.commands import mail, personal_checks
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs import selftest
from lockgate.kernel.secrets import SHORTEST_STRUCK, describe
from lockgate.kernel.starting import read_manifest, run_screen
from lockgate.kernel.supervisor import Recipe
from lockgate.kernel.telling import tell


async def diagnose(kernel: Kernel, front: Front, command: Diagnose) -> None:
    table = (await kernel.policies.current()).table
    try:
        findings = await _confinement(kernel, table)
    except Failure as error:
        findings = [Finding(area="sandbox", name="confinement", grade="fail", detail=str(error))]
    for finding in (*findings, *_places(kernel, table)):
        await front.emit(finding)
    for name, entry in table.resources.items():
        if entry.kind == "plugin":
            await front.emit(await _plugin(kernel, name, Recipe.tool(table, entry.plugin)))
    for name in table.screens:
        await front.emit(await _screen(kernel, table, name))
    for route in table.routes:
        about = f"{route.model} at {route.url.origin}, cleared for {route.clearance}"
        await front.emit(await _keyed(kernel, "models", route.name, about, route.key))
    for name, entry in table.resources.items():
        if (endpoint := entry.endpoint) and (entry.kind == "service" or (entry.kind == "mcp" and endpoint.key)):
            area = "mcp" if entry.kind == "mcp" else "services"
            await front.emit(await _keyed(kernel, area, name, str(endpoint.url), endpoint.key))
    accounts = *await mail.check(kernel, front), *await personal_checks.check(kernel, front)
    for finding in accounts:
        await front.emit(finding.model_copy(update={"detail": kernel.secrets.strike(finding.detail)}))
    for event in await selftest.findings(kernel) if any(one.program for one in table.resources.values()) else ():
        await tell(front, "finding", event)
    for finding in _exceptions(table):
        await front.emit(finding)


def _exceptions(table: Table) -> Iterator[Finding]:
    """Every exception that the policy makes for a program."""
    for name, program in ((name, one.program) for name, one in table.resources.items() if one.program):
        for variable, secret in program.real_secrets.items():
            detail = f"{name} is handed the real secret from {describe(secret)}"
            yield Finding(area="programs", name=variable, grade="note", detail=detail)
        if program.accept:
            detail = f"may read these where they cannot be hidden: {', '.join(program.accept)}"
            yield Finding(area="programs", name=name, grade="note", detail=detail)


async def _confinement(kernel: Kernel, table: Table) -> list[Finding]:
    confinement = await kernel.supervisor.confinement(table.sandbox)
    report: Probed | Failed = Failed(reason="the test did not end")
    with tempfile.TemporaryDirectory(dir=kernel.state_path) as folder:
        with open(canary := os.path.join(folder, "canary"), "w") as file:
            file.write("canary")
        async with kernel.supervisor.worker(Recipe.tool(table, None)) as worker:
            with trio.move_on_after(30):
                report = await converse(worker, Probe(canary_file=canary, other_pid=os.getpid()), Probed)
    if isinstance(report, Failed):
        raise Failure(report.reason)
    namespaces = "on" if confinement.namespaces else "off; they only add hardening"
    return [
        Finding(area="sandbox", name="Landlock and seccomp", grade="ok", detail=f"ABI {confinement.landlock_abi}"),
        Finding(
            area="sandbox",
            name="namespaces",
            grade="ok" if confinement.namespaces else "note",
            detail=namespaces,
        ),
        *(
            Finding(
                area="sandbox",
                name=check.name,
                grade="ok" if check.holds else "fail" if check.required else "note",
                detail=check.detail,
            )
            for check in report.checks
        ),
    ]


def _places(kernel: Kernel, table: Table) -> Iterator[Finding]:
    where = table.path or "none, so the built-in one applies; `lockgate init` writes one"
    yield Finding(area="policy", name="file", grade="ok", detail=where)
    if table.path is not None and os.stat(table.path).st_mode & 0o002:
        yield Finding(area="policy", name="permissions", grade="fail", detail="anyone can change it; run chmod o-w")
    yield Finding(area="policy", name="state folder", grade="ok", detail=kernel.state_path)
    for name, entry in ((entry.name, entry) for entry in table.paths):
        if os.path.exists(entry.path):
            yield Finding(area="files", name=name, grade="ok", detail=f"{entry.path} ({entry.access})")
        else:
            yield Finding(area="files", name=name, grade="note", detail=f"{entry.path} does not exist")


async def _plugin(kernel: Kernel, name: str, recipe: Recipe) -> Finding:
    try:
        manifest = await read_manifest(kernel, name, recipe)
    except Failure as error:
        return Finding(area="tools", name=name, grade="fail", detail=str(error))
    return Finding(area="tools", name=name, grade="ok", detail=", ".join(spec.name for spec in manifest.tools))


async def _screen(kernel: Kernel, table: Table, name: str) -> Finding:
    """Given no text, it only loads."""
    report = await run_screen(kernel, table, name, Screen(stage="input", tool=None, texts=()))
    if isinstance(report, Failed):
        return Finding(area="screens", name=name, grade="fail", detail=report.reason)
    return Finding(area="screens", name=name, grade="ok", detail=", ".join(table.screen_stages[name]))


async def _keyed(kernel: Kernel, area: str, name: str, about: str, secret: Secret | None) -> Finding:
    """A missing key is a failure only if the person's own policy names it."""
    if secret is None:
        return Finding(area=area, name=name, grade="ok", detail=f"{about}, with no key")
    try:
        key = await kernel.secrets.get(secret, kernel.table.folder)
    except Failure as error:
        return Finding(
            area=area, name=name, grade="note" if kernel.table.path is None else "fail", detail=f"{about}; {error}"
        )
    if len(key) < SHORTEST_STRUCK:
        return Finding(area=area, name=name, grade="note", detail=f"{about}; its key is too short to strike from text")
    return Finding(area=area, name=name, grade="ok", detail=f"{about}, with a key from {describe(secret)}")
