"""The gate's ruling on a program's connection: it sends all that the session knows and the program could have read."""

from dataclasses import replace

from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.urls import HostPattern
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.calls.programs import connection_reach
from lockgate.kernel.calls.reach import Reach, service_reach
from lockgate.kernel.calls.survey import survey
from lockgate.kernel.errors import Denied
from lockgate.kernel.gate.values import Request, Ruling
from lockgate.kernel.permit import Permit
from lockgate.kernel.programs.extent import extent_of
from lockgate.kernel.programs.watch import label_of


async def permit_connection(call: Call, scope: ConnectionScope) -> Permit:
    """For a scope within its bounds. An allowed connection is recorded here, and a denial by the caller."""
    context, grant, url = call.context, call.context.grant(), scope.url
    reads = context.join(call.read_so_far, label_of(context.kernel, call.id))
    if scope.service is not None:
        exact, listed = service_reach(scope.service, (scope.endpoint,), grant), []
        exact = exact.as_a_send() if scope.has_body else exact
    else:
        extent = extent_of(scope.program, grant, None)
        exact = connection_reach(HostPattern(url.host, url.port), url.authority, grant)
        listed = [connection_reach(one, str(one), grant) for one in extent.hosts if one.matches(url.host, url.port)]

    def decide(reach: Reach) -> Ruling:
        if (remote := call.plan.tool.remote) is not None:
            # A server's hosts were decided as the server, under its own clearance.
            whole = survey(remote, grant, context.kernel.store.file_labels)
            reach = replace(reach, destination=whole.destination, also=whole.also, barred=whole.barred)
        approver = call.approver_of(reach.destinations, reads)
        request = Request(
            tool=call.plan.request.tool,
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

    if (ruling := decide(exact)).verdict == "ask":
        # An answer was given about the pattern that lists this host.
        ruling = next((one for one in map(decide, listed) if one.rule in ("approved", "judge", "standing")), ruling)
    if ruling.verdict != "allow":
        raise Denied(ruling.rule, ruling.reason)
    if not scope.again:
        call.record(ruling, f"{scope.endpoint} {url.authority}".strip())
    return Permit(grant, exact, context.join(context.session.label, reads))
