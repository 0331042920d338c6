"""Decides a program's connections during one call.

Each is put to the gate before its host's name is resolved, as sending all that the session knows and
all that the program could have read. It is decided again whenever any of that may have changed.
"""

from dataclasses import dataclass, replace

from lockgate.capabilities.scopes import climbs, endpoint_within
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.calls.reach import Reach, service_reach
from lockgate.kernel.calls.survey import survey
from lockgate.kernel.errors import Misuse, Refuse
from lockgate.kernel.gate.values import Request, Ruling
from lockgate.kernel.programs.extent import Extent, extent_of
from lockgate.kernel.programs.watch import label_of
from lockgate.workers.policy.schema import Document, Service

MAX_CONNECTIONS = 20_000
MAX_REFUSALS = 20


@dataclass(frozen=True)
class Way:
    """Where one connection leads."""

    url: Url
    service: str | None = None
    endpoint: str | None = None
    """The method and path of a request to a service."""
    has_body: bool = False
    """That makes it a send, whatever its method."""


class Passage:
    def __init__(self, call: Call, name: str) -> None:
        self.call = call
        self.refusals: dict[str, None] = {}
        """Why connections were refused, for the program's caller."""
        self._name = name
        self._opened = 0

    def extent(self) -> Extent:
        """Under the policy as it is now."""
        try:
            grant = self.call.context.grant()
        except Misuse as error:
            raise self.refuse("policy", f"Nothing is allowed until the policy is mended: {error}") from None
        confined = grant.policy.document.programs.get(self._name)
        if confined is None or self._name not in grant.uses:
            raise self.refuse("grant", f"This task may no longer use {self._name}.")
        return extent_of(self._name, confined, grant)

    def service_at(self, url: Url) -> str | None:
        """The service, of those whose credentials the program may use, that is at this host and port."""
        extent = self.extent()
        services = extent.grant.policy.document.services
        here = [
            name
            for name in extent.services
            if (services[name].url.host, services[name].url.port) == (url.host, url.port)
        ]
        fitting = (name for name in here if _path_in(services[name], url) is not None)
        return next(fitting, next(iter(here), None))

    def open(self, way: Way) -> None:
        """Decide a new connection, and record it before anything is sent."""
        self._opened += 1
        if self._opened > MAX_CONNECTIONS:
            raise self.refuse("budget", f"A call may make at most {MAX_CONNECTIONS:,} connections.")
        self.call.record(self.check(way), f"{way.endpoint or ''} {way.url.authority}".strip())

    def check(self, way: Way) -> Ruling:
        extent = self.extent()
        exact, *listed = self._reaches(way, extent)
        ruling = self._decide(exact)
        if ruling.verdict == "ask":
            # An answer was given about the pattern that lists this host.
            answers = (self._decide(reach) for reach in listed)
            ruling = next((one for one in answers if one.rule in ("approved", "judge", "standing")), ruling)
        if ruling.verdict != "allow":
            raise self.refuse(ruling.rule, ruling.reason, way.url.authority)
        self.call.has_read(exact.label)
        return ruling

    def stamp(self) -> object:
        """It differs whenever `check` might: labels and standing answers are all in the database."""
        context = self.call.context
        try:
            digest = context.kernel.rules()[0].digest
        except Misuse:
            digest = None
        return digest, context.lapsed(), context.kernel.store.database.version()

    def names_exactly(self, url: Url) -> bool:
        extent = self.extent()
        # The built-in policy puts no ceiling on grants.
        hosts = extent.hosts if extent.grant.policy.path is None else extent.confined.hosts
        return any(one.exact and one.matches(url.host, url.port) for one in hosts)

    def refuse(self, rule: str, reason: str, target: str = "") -> Refuse:
        """A program that keeps trying is recorded once for each reason."""
        if reason in self.refusals or len(self.refusals) >= MAX_REFUSALS:
            return Refuse("denied", reason)
        self.refusals[reason] = None
        return self.call.stop(rule, reason, target)

    def _reaches(self, way: Way, extent: Extent) -> list[Reach]:
        url, document = way.url, extent.grant.policy.document
        if way.service is not None:
            self._check_endpoint(way, extent, document)
            reach = service_reach(way.service, (way.endpoint or "",), extent.grant)
            return [reach.as_a_send() if way.has_body else reach]
        listed = [extent.host(one, str(one)) for one in extent.hosts if one.matches(url.host, url.port)]
        if listed:
            return [extent.host(HostPattern(url.host, url.port), url.authority), *listed]
        if any(one.matches(url.host, url.port) for one in extent.confined.hosts):
            reason = f"{url.authority} is outside this task's grant; allow it with --grant web:{url.authority}."
        else:
            reason = f"{url.authority} is not among the hosts of {self._name}; add it to its `hosts` in the policy."
        raise self.refuse("grant", reason, url.authority)

    def _check_endpoint(self, way: Way, extent: Extent, document: Document) -> None:
        if way.service is None or way.service not in extent.services:
            raise self.refuse("grant", f"{self._name} may no longer use the service {way.service}.")
        service, method = document.services[way.service], (way.endpoint or "").partition(" ")[0]
        path = _path_in(service, way.url)
        if path is None or climbs(path) or not endpoint_within(f"{method} {path}", tuple(service.allow)):
            reason = f"{(way.endpoint or '')[:200]} is not in `allow` under [services.{way.service}]."
            raise self.refuse("grant", reason, way.service)

    def _decide(self, reach: Reach) -> Ruling:
        context, remote = self.call.context, self.call.plan.tool.remote
        if remote is not None:
            # A server's hosts were decided as the server, under its own clearance.
            whole = survey(remote, context.grant(), context.kernel.store.file_labels)
            reach = replace(reach, destination=whole.destination, also=whole.also, barred=whole.barred)
        reads = context.join(self.call.read_so_far, label_of(context.kernel, self.call.id))
        approver = self.call.approver_of(reach.destinations, reads)
        request = Request(
            tool=self.call.plan.request.tool,
            digest="",
            outside=context.lapsed() or reach.barred,
            destinations=reach.destinations,
            reads=reads,
            yields=reach.label,
            under_way=True,
            approved=approver == "person",
            judged=approver == "judge",
        )
        return context.decide(request)


def _path_in(service: Service, url: Url) -> str | None:
    """A URL's path within a service, if it is within it."""
    base, path = service.url.target.rstrip("/"), url.target.partition("?")[0]
    return path.removeprefix(base) if url.origin == service.url.origin and path.startswith(f"{base}/") else None
