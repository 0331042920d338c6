"""Settings: every change to the policy is first a draft, which the kernel checks and replays. Only a draft is saved."""

import functools
import os
import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from lockgate.capabilities.places import default_policy
from lockgate.client import LockgateError, UsageError
from lockgate.dashboard.board import Notice
from lockgate.dashboard.pages.tools import list_tools
from lockgate.dashboard.settings import editing
from lockgate.dashboard.settings.change import Change
from lockgate.dashboard.settings.file import Draft, Outdated, PolicyFile
from lockgate.dashboard.settings.forms import FORMS, TABS
from lockgate.dashboard.settings.remarks import Places, Remark
from lockgate.dashboard.visit import Visit

DECISIONS_REPLAYED = 500
FLIPS_SHOWN = 100


async def show(request: Request) -> Response:
    """Each visit gets an address of its own, so that Back finds what was typed there, and a new visit does not."""
    visit, tab = Visit(request), request.path_params["tab"]
    if tab not in TABS:
        raise HTTPException(404)
    if not (page := visit.asked("page")):
        query = urlencode({**request.query_params, "page": _new_page()})
        return RedirectResponse(f"{visit.board.access.root}/settings/{tab}?{query}", 303)
    file, change = await visit.board.policy_file(), visit.board.unsaved.get(page)
    return await _page(
        visit,
        "settings.html",
        tab,
        file,
        page,
        forms=[(form, editing.entries(form, file.table)) for form in FORMS.values() if form.tab == tab],
        blank=editing.blank,
        unsaved=change and _carried_over(change, file),
        **await _beside_the_forms(visit, tab, file),
    )


async def preview_form(request: Request) -> Response:
    visit, form = Visit(request), FORMS.get(request.path_params["form"])
    if form is None:
        raise HTTPException(404)
    entry, remove = editing.posted(form, visit.form), visit.posted("action") == "remove"
    return _to_preview(visit, Change(visit.posted("version"), form, entry, remove), visit.posted("page"))


async def preview_text(request: Request) -> Response:
    visit = Visit(request)
    change = Change(visit.posted("version"), text=visit.posted("text").replace("\r\n", "\n"))
    return _to_preview(visit, change, visit.posted("page"))


async def preview(request: Request) -> Response:
    """Of what was typed, against the file as it is now."""
    visit, page = Visit(request), request.path_params["page"]
    if (typed := visit.board.unsaved.get(page)) is None:
        return visit.go(f"/settings/{quote(request.path_params['tab'])}")
    file = await visit.board.policy_file()
    change, kernel = _carried_over(typed, file), await visit.board.kernel()
    render = functools.partial(_page, visit, "preview.html", change.tab, file, page, change=change)
    text = file.masked.text if change.form else change.text
    try:
        if change.form and change.entry and typed.entry:
            if change.entry.new != typed.entry.new:
                raise UsageError("that entry was changed or removed in the file; preview again to add this one")
            text = editing.edit(text, change.form, change.entry, remove=change.remove)
        draft = Draft(file, text, change.tab)
        findings = await kernel.review_policy(draft.unmasked)
        replayed, flips = await kernel.try_policy(draft.unmasked, last=DECISIONS_REPLAYED)
    except UsageError as error:
        message = file.masked.hide(str(error).removeprefix(f"{file.path}: "))
        return await render(fault=Places(text, change.form, change.entry).error(message))
    places = Places(text, change.form, None if change.remove else change.entry)
    return await render(
        draft=visit.board.drafts.keep((draft, typed, page)),
        changes=draft.changes(),
        warnings=[places.warning(one.model_copy(update={"detail": file.masked.hide(one.detail)})) for one in findings],
        replayed=replayed,
        flipped=len(flips),
        flips=flips[:FLIPS_SHOWN],
    )


async def save(request: Request) -> Response:
    visit = Visit(request)
    if (found := visit.board.drafts.get(request.path_params["draft"])) is None:
        raise UsageError("that preview is too old; go back, and reload it")
    draft, change, page = found
    try:
        kept = draft.save((await visit.board.kernel()).state)
    except Outdated:
        return _to_preview(visit, replace(change, version=""), page)
    visit.board.unsaved.keep(None, page)
    path = draft.base.path
    runs = "every run without --policy" if path == default_policy(os.environ) else f"runs with --policy {path}"
    where = f" The version before it is kept as {kept}" if kept else ""
    notice = Notice("good", f"Saved. It applies to {runs}, from the next decision.{where}")
    return visit.go(f"/settings/{draft.tab}", notice)


async def revoke(request: Request) -> Response:
    visit = Visit(request)
    await (await visit.board.kernel()).revoke(request.path_params["id"])
    back = visit.posted("back")
    return visit.go(f"/settings/{back}" if back in TABS else "/approvals", Notice("good", "Revoked."))


async def unclassify(request: Request) -> Response:
    visit = Visit(request)
    await (await visit.board.kernel()).unclassify(request.path_params["definition"])
    return visit.go("/settings/sources", Notice("good", "Removed. The tool is private until it is classified again."))


def _new_page() -> str:
    return os.urandom(6).hex()


def _to_preview(visit: Visit, change: Change, page: str) -> Response:
    page = page if re.fullmatch("[0-9a-f]{12}", page) else _new_page()
    return visit.go(f"/settings/{change.tab}/preview/{visit.board.unsaved.keep(change, page)}")


def _carried_over(change: Change, file: PolicyFile) -> Change:
    if change.version == file.version or change.form is None or change.entry is None:
        return change
    return replace(change, entry=editing.carried_over(change.form, change.entry, file.table))


async def _page(
    visit: Visit, template: str, tab: str, file: PolicyFile, page: str, fault: Remark | None = None, **values: object
) -> Response:
    shared = {"tabs": TABS, "tab": tab, "file": file, "page": page, "fault": fault}
    return visit.page(template, await visit.overview(), 422 if fault else 200, **shared, **values)


async def _beside_the_forms(visit: Visit, tab: str, file: PolicyFile) -> dict[str, Any]:
    kernel = await visit.board.kernel()
    match tab:
        case "mine" | "sharing":
            return {"standing": await kernel.standing()}
        case "sources":
            return {"classified": await kernel.classified()}
        case "tools":
            try:
                tools, unlisted = await list_tools(kernel)
            except LockgateError as error:
                tools, unlisted = [], [str(error)]
            return {
                "others": editing.without_forms(file.table),
                "tools": tools,
                "unlisted": map(file.masked.hide, unlisted),
            }
    return {}
