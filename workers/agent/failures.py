"""What can go wrong with a model, sorted by what to do about it. Each failure is one line."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from lockgate.capabilities.replies import Route

_MAX_DETAIL = 300
# No API has a code for this that the compatible servers share. The wordings are those of Anthropic,
# OpenAI, llama.cpp, vLLM and Ollama.
_TOO_LONG = (
    r"prompt is too long|prompt too long|input is too long"
    r"|context[ _](length|window|size|limit)|maximum model length"
)
_NO_IMAGES = r"\bimages?\b|image_url|vision|multi-?modal"
_LIMIT_TOO_HIGH = r"max_(completion_|output_)?tokens.*(too large|at most|valid range|maximum|less than)"


class Failure(Exception):
    """Trying again will not help."""


class TooLong(Failure):
    """The request does not fit the model's context."""


class NoImages(Failure):
    """The model takes only text."""


class LimitTooHigh(Failure):
    def __init__(self, reason: str, named_limits: list[int]) -> None:
        super().__init__(reason)
        self.named_limits = named_limits


class Transient(Failure):
    """Trying again may help."""

    def __init__(self, reason: str, wait: float | None = None, *, busy: bool = False) -> None:
        super().__init__(reason)
        self.busy = busy
        """The server is there, and has too much to do. That can last for minutes."""
        self.wait = wait
        """The seconds that the server asked for."""


def named(route: Route) -> str:
    return f'model route "{route.name}"'


def one_line(text: str, limit: int) -> str:
    """`text` with no line break or control character, since a server may have written it."""
    printable = "".join(character if character.isprintable() else " " for character in text[:limit])
    return " ".join(printable.split())


def from_status(route: Route, status: int, headers: Mapping[str, str], body: object) -> Failure:
    """The failure for an error response. An error in mid-stream comes with status 200."""
    name, detail = named(route), _detail(body)
    if status == 429 and "insufficient_quota" in str(body):
        return Failure(f"{name} is out of credit (HTTP 429: {detail})")
    if status == 429:
        return Transient(f"{name} is rate limited (HTTP 429: {detail})", _retry_after(headers), busy=True)
    if status == 413 or re.search(_TOO_LONG, detail, re.IGNORECASE):
        return TooLong(f"the request is too long for {name} ({detail})")
    if status == 200:
        return Transient(f"{name} failed in mid-reply ({detail})", busy="overloaded" in str(body).lower())
    if status in (400, 404, 415, 422, 500) and re.search(_NO_IMAGES, detail, re.IGNORECASE):
        return NoImages(f"{name} refused an image (HTTP {status}: {detail})")
    if status == 400 and re.search(_LIMIT_TOO_HIGH, detail, re.IGNORECASE):
        limits = [int(number) for number in re.findall(r"(?<![\w-])\d{3,7}\b", detail)]
        return LimitTooHigh(f"{name} refused the request (HTTP 400: {detail})", limits)
    if route.api == "openai" and "/responses" in detail:
        return Failure(f'{name} needs api = "openai-responses" in the policy (HTTP {status}: {detail})')
    if "anthropic-workspace-id" in detail:
        advice = "set ANTHROPIC_WORKSPACE_ID, or put anthropic-workspace-id in the route's `headers`"
        return Failure(f"{name} refused the request (HTTP {status}: {detail}); {advice}")
    if status in (408, 409) or status >= 500:
        busy = status in (503, 529)
        return Transient(f"{name} is unavailable (HTTP {status}: {detail})", _retry_after(headers), busy=busy)
    if status in (401, 403):
        return Failure(f"{name} did not accept the key (HTTP {status}: {detail})")
    if status == 404:
        return Failure(f'{name} has no model "{route.model}", or its base_url is wrong (HTTP 404: {detail})')
    if status < 400:
        return Failure(f"{name} answered with a redirect (HTTP {status}); check its base_url")
    return Failure(f"{name} refused the request (HTTP {status}: {detail})")


def _detail(body: object) -> str:
    if isinstance(body, list) and body:  # as Gemini sends it
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error", body)
    if isinstance(body, dict):
        body = body.get("message", body)
    return one_line(str(body or "no reason given"), _MAX_DETAIL)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
        return float(value)
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date and date[0] <= 9999 else None
