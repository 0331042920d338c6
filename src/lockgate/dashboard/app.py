"""The table of everything that the dashboard answers. `Guard` has already admitted whatever arrives here."""

from importlib import resources

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from lockgate.client import LockgateError, UsageError
from lockgate.dashboard.board import Board
from lockgate.dashboard.pages import activity, approvals, health, settings
from lockgate.dashboard.visit import Visit

ASSETS = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}


def application(board: Board) -> Starlette:
    routes = [
        Route("/", activity.sessions),
        Route("/sessions/{session}", activity.timeline),
        Route("/sessions/{session}/forget", activity.forget, methods=["POST"]),
        Route("/calls/{call}", activity.explain),
        Route("/approvals", approvals.held),
        Route("/approvals/{held}", approvals.answer, methods=["POST"]),
        Route("/settings/{tab}", settings.show),
        Route("/settings/{tab}/preview/{page}", settings.preview),
        Route("/settings/file", settings.preview_text, methods=["POST"]),
        Route("/forms/{form}", settings.preview_form, methods=["POST"]),
        Route("/drafts/{draft}", settings.save, methods=["POST"]),
        Route("/standing/{id}/revoke", settings.revoke, methods=["POST"]),
        Route("/classified/{definition}/remove", settings.unclassify, methods=["POST"]),
        Route("/health", health.show),
        Route("/health", health.check_again, methods=["POST"]),
        Route("/pulse", _pulse),
        Route("/static/{name}", _asset),
    ]
    app = Starlette(routes=routes, exception_handlers={LockgateError: _problem, HTTPException: _problem})
    app.state.board = board
    return app


async def _pulse(request: Request) -> Response:
    return PlainTextResponse((await Visit(request).overview()).pulse)


async def _asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404)
    return Response(
        resources.files("lockgate.dashboard").joinpath("static", name).read_bytes(), 200, None, ASSETS[name]
    )


async def _problem(request: Request, error: Exception) -> Response:
    """It asks nothing of the kernel, which may be what has failed."""
    if isinstance(error, HTTPException):
        status, reason = error.status_code, error.detail
    else:
        status, reason = 400 if isinstance(error, UsageError) else 503, str(error)
    return Visit(request).render("problem.html", status, reason=reason, held=0, pulse="", notice=None)
