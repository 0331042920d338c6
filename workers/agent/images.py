"""Images in a request, and a history without them for a model that takes none."""

import base64

from lockgate.capabilities.requests import Image
from lockgate.workers.agent.entries import Entry, Outcomes, Summary, Task

TOKENS_EACH = 1_600
MAX_IN_A_REQUEST, MAX_BYTES_IN_A_REQUEST = 80, 14_000_000
"""Below the providers' limits, of which the lowest are 100 images, and 20 MB once they are encoded."""


def encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def without_images(entry: Entry) -> Entry:
    """It says what is missing, so that the model does not answer as if it had seen them."""
    match entry:
        case Task() if entry.images:
            return entry.model_copy(update=_left_out(entry.text, len(entry.images)))
        case Summary():
            return entry.model_copy(update={"task": without_images(entry.task)})
        case Outcomes():
            results = (one.model_copy(update=_left_out(one.text, len(one.images))) for one in entry.results)
            return Outcomes(results=tuple(results))
    return entry


def _left_out(text: str, count: int) -> dict[str, object]:
    note = f"[Images that cannot be shown to you: {count}. Tell the person that you have not seen them.]"
    return {"text": f"{text}\n\n{note}".strip(), "images": ()} if count else {}
