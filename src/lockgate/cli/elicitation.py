"""A prompt as a form for an MCP client to show, and the answer that the client's reply stands for.

Nothing proves that a person filled the form in, so it offers only what the policy lets a client answer.
"""

import json

from mcp import types

from lockgate.capabilities.commands import Answer, Choice
from lockgate.capabilities.place_names import plainly
from lockgate.cli.text import line
from lockgate.client import Ask
from lockgate.wording import choice_words, question_words, quotation_note

LONGEST_MESSAGE = 20_000


def form_for(ask: Ask) -> types.ElicitRequestFormParams | None:
    """None if the client may not answer, or could not be expected to show the call whole."""
    choices: list[Choice] = ["no", *ask.client_choices]
    lines = [
        question_words(ask),
        *(f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in ask.arguments.items()),
        *(f"To: {plainly(one)}" for one in ask.destinations),
        f"Why Lockgate asks: {ask.reason}",
        quotation_note(ask),
        *(f"{choice} = {choice_words(ask, choice)}" for choice in choices),
    ]
    message = "\n".join(line(one) for one in lines if one)
    if not ask.client_choices or len(message) > LONGEST_MESSAGE:
        return None
    field = {"type": "string", "title": "Allow it?", "enum": choices, "default": "no"}
    schema = {"type": "object", "properties": {"answer": field}, "required": ["answer"]}
    return types.ElicitRequestFormParams(message=message, requested_schema=schema)


def answer_in(reply: object, ask: Ask) -> Answer | None:
    """No, unless it picks one of the form's choices. A form that was dismissed is no answer."""
    if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
        return None
    picked = (reply.content or {}).get("answer") if reply.action == "accept" else None
    choice: Choice = next((one for one in ask.client_choices if one == picked), "no")
    return Answer(id=ask.id, choice=choice, by_client=True)
