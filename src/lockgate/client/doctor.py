"""What `Kernel.doctor` checks, and how it says so. The kernel only tries one thing at a time."""

import contextlib
import json
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

from lockgate import sandbox
from lockgate.capabilities.control import Trial
from lockgate.capabilities.events import Finding
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.gating import Loan, Perform, Source
from lockgate.capabilities.memory import MAX_NOTES
from lockgate.capabilities.orders import Confinement
from lockgate.capabilities.policy import Resource, Route, Secret, Table
from lockgate.capabilities.programs import Program
from lockgate.capabilities.relayed import Judged, Probe, Probed, TryRoute
from lockgate.capabilities.requests import Failed, Returned
from lockgate.capabilities.scopes import ContactsScope, ServiceScope
from lockgate.capabilities.values import Value
from lockgate.client import pruning
from lockgate.client.connection import Connection, LockgateError, decoded
from lockgate.client.review import review

_NOTHING_FOUND = ("No results.", "No contact matches.")

Wanted = TypeVar("Wanted", bound=Value)


class Doctor:
    def __init__(self, connection: Connection, table: Table, state: str, kernel_pid: int) -> None:
        self._connection, self._table, self._state, self._kernel_pid = connection, table, state, kernel_pid

    async def findings(self) -> list[Finding]:
        table = self._table
        found = [*await self._workers(), *_places(table, self._state)]
        found += await review(self._connection)
        found += await pruning.findings(self._connection, table, self._state)
        found += [await self._route(route) for route in table.routes]
        for name, entry in table.resources.items():
            if (endpoint := entry.endpoint) and (entry.kind == "service" or (entry.kind == "mcp" and endpoint.key)):
                area = "mcp" if entry.kind == "mcp" else "services"
                found.append(await self._key(area, name, entry.identity or str(endpoint.url), endpoint.key))
        found += await self._search()
        for name, entry in self._all("mailbox").items():
            found += [await self._mail(name, entry, "imap"), await self._mail(name, entry, "smtp")]
        found += [await self._calendar(name) for name in self._all("calendar")]
        found += [*await self._contacts(), *await self._memory()]
        if any(one.program for one in table.resources.values()):
            found += await self._programs()
        return [*found, *_exceptions(table)]

    def _all(self, kind: str) -> dict[str, Resource]:
        return {name: entry for name, entry in self._table.resources.items() if entry.kind == kind}

    async def _workers(self) -> list[Finding]:
        try:
            confinement = Confinement.model_validate_json(await self._connection.attempt("confinement"))
            with tempfile.TemporaryDirectory(dir=self._state) as folder:
                Path(canary := f"{folder}/canary").write_text("canary")
                probed = await self._report("worker", "", Probe(canary_file=canary, other_pid=self._kernel_pid), Probed)
        except LockgateError as error:
            return [unconfined(str(error))]
        namespaces = Finding(area="sandbox", name="namespaces", grade="ok", detail="on")
        if not confinement.namespaces:
            namespaces = namespaces.model_copy(update={"grade": "note", "detail": "off; they only add hardening"})
        return [
            Finding(area="sandbox", name="Landlock and seccomp", grade="ok", detail=f"ABI {confinement.landlock_abi}"),
            namespaces,
            *(
                Finding(
                    area="sandbox",
                    name=check.name,
                    grade="ok" if check.holds else "fail" if check.required else "note",
                    detail=check.detail,
                )
                for check in probed.checks
            ),
        ]

    async def _key(self, area: str, name: str, about: str, secret: Secret | None) -> Finding:
        """A missing key is a failure only if the person's own policy names it."""
        if secret is None:
            return Finding(area=area, name=name, grade="ok", detail=f"{about}, with no key")
        try:
            can_be_struck = json.loads(await self._connection.attempt("secret", secret.model_dump_json()))
        except LockgateError as error:
            built_in = self._table.path is None
            return Finding(area=area, name=name, grade="note" if built_in else "fail", detail=f"{about}; {error}")
        if not can_be_struck:
            detail = f"{about}; its key is too short to strike from text"
            return Finding(area=area, name=name, grade="note", detail=detail)
        return Finding(area=area, name=name, grade="ok", detail=f"{about}, with a key from {secret.origin}")

    async def _route(self, route: Route) -> Finding:
        about = f"{route.model} at {route.url.origin}, cleared for {route.clearance}"
        key = await self._key("models", route.name, about, route.key)
        if route.key is not None and not await self._has(route.key):
            return key
        try:
            called = (await self._report("route", route.name, TryRoute(), Judged)).yes
        except LockgateError as error:
            return Finding(area="models", name=route.name, grade="fail", detail=f"{about}; {error}")
        result = "it made a tool call" if called else "it answered, but did not call the tool that it was asked to"
        return key.model_copy(update={"detail": f"{key.detail}; {result}", "grade": key.grade if called else "note"})

    async def _has(self, secret: Secret) -> bool:
        with contextlib.suppress(LockgateError):
            return bool(await self._connection.attempt("secret", secret.model_dump_json()))
        return False

    async def _search(self) -> list[Finding]:
        if (service := self._table.resource("service", "search")) is None or service.endpoint is None:
            return []
        loan = Loan(parameter="api", name="search", scope=ServiceScope(name="search", allow=service.endpoint.allow))
        try:
            count = await self._count("search", "web_search", "weather", loan)
        except LockgateError as error:
            return [Finding(area="search", name="a query", grade="fail", detail=str(error))]
        detail = "it gave results" if count else 'it gave no result for "weather"'
        return [Finding(area="search", name="a query", grade="ok" if count else "note", detail=detail)]

    async def _contacts(self) -> list[Finding]:
        if (book := self._table.resource("contacts", "contacts")) is None:
            return []
        loan = Loan(parameter="book", name="contacts", scope=ContactsScope())
        try:
            count = await self._count("contacts", "find_contact", "@", loan)
        except LockgateError as error:
            return [Finding(area="contacts", name="address book", grade="fail", detail=f"{book.path}: {error}")]
        detail = f"{book.path} has {'contacts' if count else 'no contact'} with a mail address"
        return [Finding(area="contacts", name="address book", grade="ok" if count else "note", detail=detail)]

    async def _count(self, module: str, tool: str, query: str, loan: Loan) -> int:
        """How many things a bundled tool finds. They are not shown."""
        source, arguments = Source(of="bundled", name=module), {"query": query}
        order = Perform.model_validate(
            {"call": "", "source": source, "tool": tool, "digest": "", "arguments": arguments, "loans": (loan,)}
            | {"drop_security_messages": "never"}
        )
        report = await self._report("tool", tool, order, Returned)
        if report.error:
            raise LockgateError(" ".join(item.text for item in report.items))
        return sum(item.text not in _NOTHING_FOUND for item in report.items)

    async def _report(self, what: Trial, about: str, order: Value, wanted: type[Wanted]) -> Wanted:
        try:
            said = await self._connection.attempt(what, about, order.model_dump_json())
            report = codec_of(wanted, Failed).decode(said.encode())
        except ProtocolError as error:
            raise LockgateError(f"the worker broke the protocol: {error}") from None
        if isinstance(report, Failed):
            raise LockgateError(report.reason)
        assert isinstance(report, wanted)
        return report

    async def _mail(self, account: str, entry: Resource, protocol: Literal["imap", "smtp"]) -> Finding:
        """It logs in, and neither reads a message nor sends one."""
        name, login = f"{account} ({protocol})", entry.logins.get(protocol)
        if login is None:
            detail = f"not set, so it cannot {'read' if protocol == 'imap' else 'send'}"
            return Finding(area="mail", name=name, grade="note", detail=detail)
        try:
            result = await self._connection.attempt(protocol, account)
        except LockgateError as error:
            return Finding(area="mail", name=name, grade="fail", detail=str(error))
        how = f"logged in as {login.user}"
        if protocol == "imap":
            how += f"; {result}"
        elif not json.loads(result):
            how = "with no login"
        return Finding(area="mail", name=name, grade="ok", detail=f"{login.authority} with {login.security}, {how}")

    async def _calendar(self, name: str) -> Finding:
        try:
            return decoded(await self._connection.attempt("calendar", name), Finding)
        except LockgateError as error:
            return Finding(area="calendars", name=name, grade="fail", detail=str(error))

    async def _memory(self) -> list[Finding]:
        try:
            count = int(await self._connection.attempt("notes"))
        except LockgateError as error:
            return [Finding(area="memory", name="notes", grade="fail", detail=str(error))]
        detail = f"{count:,} of at most {MAX_NOTES:,}"
        return [Finding(area="memory", name="notes", grade="ok", detail=detail)] if count else []

    async def _programs(self) -> list[Finding]:
        """Runs the self-test as a program, on targets made for it. It prints its own findings."""
        python, attempts = os.path.realpath(sys.executable), Path(sandbox.__path__[0], "programs", "attempts.py")
        with (
            tempfile.TemporaryDirectory(dir=self._state) as folder,
            socket.create_server(("127.0.0.1", 0)) as tcp,
            socket.create_server("", family=socket.AF_UNIX) as unix,
        ):
            os.mkdir(granted := f"{folder}/granted")
            _, readable, hidden = canaries = f"{folder}/outside", f"{folder}/readable", f"{granted}/hidden"
            for canary in canaries:
                Path(canary).write_text("canary")
            targets = (*canaries, self._kernel_pid, tcp.getsockname()[1], unix.getsockname()[1:].decode())
            program = Program(
                argv=(python, "-I", "-S", "-c", attempts.read_text(), *map(str, targets)),
                readable=(
                    python,
                    readable,
                    *(path for path in sandbox.runtime_paths() if not path.startswith("/dev/")),
                ),
                writable=(granted,),
                hidden=(hidden,),
            )
            try:
                output = await self._connection.attempt("program", program.model_dump_json())
                return [decoded(line, Finding) for line in output.splitlines()]
            except LockgateError as error:
                return [Finding(area="programs", name="confinement", grade="fail", detail=str(error))]


def unconfined(reason: str) -> Finding:
    return Finding(area="sandbox", name="confinement", grade="fail", detail=reason)


def _places(table: Table, state: str) -> Iterator[Finding]:
    where = table.path or "none, so the built-in one applies; `lockgate init` writes one"
    yield Finding(area="policy", name="file", grade="ok", detail=where)
    if table.path is not None and os.stat(table.path).st_mode & 0o002:
        yield Finding(area="policy", name="permissions", grade="fail", detail="anyone can change it; run chmod o-w")
    yield Finding(area="policy", name="state folder", grade="ok", detail=state)


def _exceptions(table: Table) -> Iterator[Finding]:
    """Every exception that the policy makes for a program."""
    for name, program in ((name, one.program) for name, one in table.resources.items() if one.program):
        for variable, secret in program.real_secrets.items():
            detail = f"{name} is handed the real secret from {secret.origin}"
            yield Finding(area="programs", name=variable, grade="note", detail=detail)
        if program.accept:
            detail = f"may read these where they cannot be hidden: {', '.join(program.accept)}"
            yield Finding(area="programs", name=name, grade="note", detail=detail)
