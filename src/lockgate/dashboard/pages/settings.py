"""Settings: every change to the policy is first a draft, which the kernel checks and replays. Only a draft is saved."""

import functools
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from lockgate.client import LockgateError, UsageError
from lockgate.dashboard.board import Notice
from lockgate.dashboard.pages.tools import list_tools
from lockgate.dashboard.settings import editing
from lockgate.dashboard.settings.file import Draft, PolicyFile
from lockgate.dashboard.settings.forms import FORMS, TABS
from lockgate.dashboard.visit import Visit

DECISIONS_REPLAYED = 500
FLIPS_SHOWN = 100


async def show(request: Request) -> Response:
    visit, tab = Visit(request), request.path_params["tab"]
    if tab not in TABS:
        raise HTTPException(404)
    file = await visit.board.policy_file()
    return await _page(
        visit,
        "settings.html",
        tab,
        file,
        forms=[(form, editing.entries(form, file.table)) for form in FORMS.values() if form.tab == tab],
        blank=editing.blank,
        text=file.masked.text,
        **await _beside_the_forms(visit, tab, file),
    )


async def preview_form(request: Request) -> Response:
    visit, form = Visit(request), FORMS.get(request.path_params["form"])
    if form is None:
        raise HTTPException(404)
    file, entry = await visit.board.policy_file(), editing.posted(form, visit.form)
    page = functools.partial(_page, visit, "preview.html", form.tab, file, form=form, entry=entry)
    try:
        file.check_unchanged(visit.posted("version"))
        text = editing.edit(file.masked.text, form, entry, remove=visit.posted("action") == "remove")
        return await page(**await _try(visit, Draft(file, text, form.tab)))
    except UsageError as error:
        return await page(fault=_fault(file, error))


async def preview_text(request: Request) -> Response:
    visit = Visit(request)
    file, text = await visit.board.policy_file(), visit.posted("text").replace("\r\n", "\n")
    page = functools.partial(_page, visit, "preview.html", "file", file, form=None, text=text)
    try:
        file.check_unchanged(visit.posted("version"))
        return await page(**await _try(visit, Draft(file, text, "file")))
    except UsageError as error:
        return await page(fault=_fault(file, error))


async def save(request: Request) -> Response:
    visit = Visit(request)
    draft = visit.board.drafts.get(request.path_params["draft"])
    if draft is None:
        raise UsageError("that preview is too old; make the change again")
    kept = draft.save((await visit.board.kernel()).state)
    where = f" The version before it is kept as {kept}" if kept else ""
    return visit.go(f"/settings/{draft.tab}", Notice("good", f"Saved. It applies from the next decision.{where}"))


async def revoke(request: Request) -> Response:
    visit = Visit(request)
    await (await visit.board.kernel()).revoke(request.path_params["id"])
    back = visit.posted("back")
    return visit.go(f"/settings/{back}" if back in TABS else "/approvals", Notice("good", "Revoked."))


async def unclassify(request: Request) -> Response:
    visit = Visit(request)
    await (await visit.board.kernel()).unclassify(request.path_params["definition"])
    return visit.go("/settings/sources", Notice("good", "Removed. The tool is private until it is classified again."))


async def _page(
    visit: Visit, template: str, tab: str, file: PolicyFile, fault: str | None = None, **values: object
) -> Response:
    # A form that is shown again keeps the version that it was filled in against.
    version, overview = visit.posted("version") or file.version, await visit.overview()
    shared = {"tabs": TABS, "tab": tab, "file": file, "version": version, "fault": fault}
    return visit.page(template, overview, 422 if fault else 200, **shared, **values)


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


async def _try(visit: Visit, draft: Draft) -> dict[str, Any]:
    kernel = await visit.board.kernel()
    replayed, flips = await kernel.try_policy(draft.unmasked, last=DECISIONS_REPLAYED)
    return {
        "draft": visit.board.drafts.keep(draft),
        "changes": draft.changes(),
        "replayed": replayed,
        "flipped": len(flips),
        "flips": flips[:FLIPS_SHOWN],
    }


def _fault(file: PolicyFile, error: LockgateError) -> str:
    return file.masked.hide(str(error).removeprefix(f"{file.path}: "))
