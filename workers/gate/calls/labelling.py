"""Labels and screens a tool's result.

The label comes from what the call read, and the tool's word can only raise it. Its word on who may
already see an item counts only where the policy says so.
"""

import contextlib
from urllib.parse import unquote

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.events import Notice
from lockgate.capabilities.gating import Performed
from lockgate.capabilities.labels import Label
from lockgate.capabilities.links import links_in
from lockgate.capabilities.relayed import images_fit
from lockgate.capabilities.requests import MAX_RESULT, Failed, Image, Item, Returned
from lockgate.capabilities.scopes import CalendarScope, FileScope, FolderScope, UrlScope
from lockgate.capabilities.urls import Url
from lockgate.workers.gate.apply import Received, Succeeded
from lockgate.workers.gate.calls.actions import note_titles, source_of
from lockgate.workers.gate.calls.judge_case import Reading
from lockgate.workers.gate.calls.mcp_names import authors_on, readers_on
from lockgate.workers.gate.calls.plain_answers import as_plain
from lockgate.workers.gate.calls.planned import links_offered
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.calls.screening import screen, screens_for
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.service_names import anyone_on
from lockgate.workers.policy.load import OTHER


async def hand_over(context: Context, plan: Plan, performed: Performed) -> tuple[str, tuple[Image, ...]]:
    """The text and images for the session, once the session's label has been joined with theirs and stored."""
    policy, tool = context.policy, plan.request.tool
    base = context.join(performed.read, plan.label)
    if isinstance(performed.report, Returned) and performed.report.level is not None:
        base = _label(context, plan, base, Item(text="", level=performed.report.level))
    # The attendees in a calendar's file are whoever the session that wrote it chose.
    planted = performed.read_own_writing and any(isinstance(loan.scope, CalendarScope) for loan in plan.loans)
    believed = _believed(context, plan) and not planted
    labelled = [(item, _label(context, plan, base, item, believed=believed)) for item in _items(performed.report)]
    labelled = [(item, as_plain(context, plan, performed, item.text, label)) for item, label in labelled]
    cleared = [(item, label) for item, label in labelled if not policy.levels.above(label.level, context.ceiling)]
    sifted = await screen(context, "result", tool, [item.text for item, _ in cleared])
    kept = [(text, label) for text, (_, label) in zip(sifted.texts, cleared, strict=True) if text is not None]
    images = tuple(image for item, _ in cleared for image in item.images)
    # A screen is shown only text, so an image would get round it.
    unscreened = len(images) if screens_for(policy, "result") else 0

    unchanged = (item for text, (item, _) in zip(sifted.texts, cleared, strict=True) if text == item.text)
    note_titles(context.session.memory.titles, plan, unchanged)
    source = source_of(plan, context.session.memory.titles)
    # A link that a session or a screen wrote, or that this call was given, does not become anyone's by being read.
    given, composed = _given(plan), performed.read_own_writing or sifted.rewritten
    fresh = believed and not composed
    received = [Received(source, label, _supplied(text, label, given) if fresh else ()) for text, label in kept]
    received += [Received(source, label) for _, label in cleared if sifted.rewritten]
    if not received and not policy.levels.above(base.level, context.ceiling):
        # That there is nothing is also something learnt.
        received.append(Received(source, base))
    quotable = _quotable(plan) and not composed and isinstance(performed.report, Returned)
    with context.session.change():
        if quotable:
            context.apply(links_offered(context, plan, kept, given))
        if isinstance(performed.report, Returned) and not performed.report.error:
            context.apply(Succeeded(tool))
        rose = context.receive(*(one for one in received if one.label != Label(level=policy.levels.lowest)))
    for text, label in kept:
        context.note_reading(Reading(tool, label, text, quotable, given))

    if rose is not None:
        await context.tell(rose)
    if sifted.reason is not None:
        await context.tell(Notice(text=f"a result of {tool}: {sifted.reason}"))
    left_out = {
        "withheld: labelled above the clearance of every model route": performed.withheld
        + len(labelled)
        - len(cleared),
        "dropped by a screen": len(cleared) - len(kept),
        "left out: images, which your screens cannot check": unscreened,
        "left out: account-security messages": performed.report.dropped
        if isinstance(performed.report, Returned)
        else 0,
    }
    notes = (f"[{count} {why}.]" for why, count in left_out.items() if count)
    return "\n\n".join([*(text for text, _ in kept), *notes]), () if unscreened else images


def _quotable(plan: Plan) -> bool:
    """A plugin can compose a link from what it reads."""
    return plan.tool.plugin is None and plan.tool.in_a_worker


def _given(plan: Plan) -> str:
    fetched = [Url.parse(loan.scope.url).target for loan in plan.loans if isinstance(loan.scope, UrlScope)]
    named = [loan.name for loan in plan.loans if not isinstance(loan.scope, UrlScope)]
    return unquote(unquote("\n".join([*fetched, *named, *plan.free_texts]))).lower()[:100_000]


def _items(report: Returned | Failed) -> tuple[Item, ...]:
    if isinstance(report, Failed):
        return (Item(text=f"Error: {report.reason}"),)
    if sum(len(item.text) for item in report.items) > MAX_RESULT:
        return (Item(text=f"Error: the result is over the limit of {MAX_RESULT:,} characters"),)
    if not images_fit([image for item in report.items for image in item.images]):
        return (Item(text="Error: the result has more images than one may hold"),)
    return report.items


def _label(context: Context, plan: Plan, base: Label, item: Item, *, believed: bool = False) -> Label:
    """A level that the policy does not know ranks above all, so that item is withheld."""
    levels = context.policy.levels
    readers, authors = _people(context, plan, item, believed=believed)
    if readers is not None and base.readers is not None:
        base = base.model_copy(update={"readers": tuple(sorted({*base.readers, *readers}))})
    if item.level is None and not item.topics and not authors:
        return base
    raised = levels.label(
        f"an item from {plan.request.tool}",
        (item.level or levels.lowest).lower(),
        topics=tuple(topic.lower() for topic in item.topics) or (() if base.topics or not item.level else (OTHER,)),
        readers=readers or (),
        trusted=True,
        authors=authors,
    )
    return context.join(base, raised)


def _people(
    context: Context, plan: Plan, item: Item, *, believed: bool
) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """An item's readers, if the tool is believed on them, and its authors."""
    stated = item.readers if believed else None
    if plan.tool.remote is None:
        return None if stated is None else _addresses(stated), _addresses(item.authors)
    server = plan.tool.remote.server
    readers = None if stated is None else readers_on(server, stated)
    entry = context.policy.document.mcp.get(server)
    takes_names = entry is not None and any(tool.name_parameters for tool in entry.tools.values())
    unknown = (anyone_on(server),) if takes_names and not believed and not plan.label.trusted else ()
    return readers, (*authors_on(server, item.authors, readers or ()), *unknown)


def _believed(context: Context, plan: Plan) -> bool:
    """Never for a call that could read files, whose readers are not the tool's to give."""
    if any(isinstance(loan.scope, FileScope | FolderScope) for loan in plan.loans):
        return False
    if plan.tool.remote is not None:
        server = context.policy.document.mcp.get(plan.tool.remote.server)
        return server is not None and server.names_readers and not (plan.extent and plan.extent.folders)
    entry = context.policy.document.tools.get(plan.tool.plugin or "")
    return plan.tool.plugin is None or (entry is not None and entry.names_readers)


def _supplied(text: str, label: Label, given: str) -> tuple[str, ...]:
    """The links that the item's one author has supplied. A host's are not kept: nothing is sent to one but a URL."""
    if len(label.authors) != 1 or label.authors[0].startswith("host:"):
        return ()
    return tuple(link for link in links_in(text) if link.lower() not in given)


def _addresses(names: tuple[str, ...]) -> tuple[str, ...]:
    found = []
    for name in names:
        with contextlib.suppress(ValueError):
            found.append(parse_address(name))
    return tuple(found)
