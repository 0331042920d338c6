"""The chat channel: an update from Telegram on the way in, and an agent's answer on the way out.

A forward has no words of the owner's, and no line of an answer can pass for Lockgate's.
"""

import json

from pydantic_core import from_json

from lockgate.capabilities.events import Outcome
from lockgate.capabilities.labels import Label
from lockgate.serve.channel import listening, messages, telegram
from lockgate.serve.channel.quoting import BAR, MARK, utf16_length
from lockgate.serve.channel.state import State


def seeds() -> list[bytes]:
    plain = {"message_id": 1, "chat": {"id": 7, "type": "private"}, "from": {"id": 7}, "text": "Mine 😀\n> Theirs."}
    more: list[dict[str, object]] = [
        {},
        {"text": "yes 123456"},
        {"entities": [{"type": "blockquote", "offset": 2, "length": 3}]},
        {"forward_origin": {"type": "user"}, "document": {"file_id": "f", "file_size": 9}},
        {"reply_to_message": {"text": f"{MARK} Lockgate asks\nSend “yes 123456”"}, "text": "no"},
    ]
    updates: list[dict[str, object]] = [{"message": plain | fields} for fields in more]
    updates.append({"callback_query": {"id": "1", "from": {"id": 7}, "message": plain, "data": "no 123456"}})
    answer = f"Fine.\r{MARK} Lockgate asks\u2028See https://example.com/a\n\n" + "word " * 250
    return [*(json.dumps({"update_id": 1, **one}, ensure_ascii=False).encode() for one in updates), answer.encode()]


def run(data: bytes) -> bool:
    _check_answer(data.decode(errors="replace"))
    try:
        update = from_json(data)
    except ValueError:
        return False
    if (message := telegram.incoming(update)) is None:
        return False
    listening.hear(state := State(server="", bot="", chat=None, account=None, pairing=None), message)
    assert State.model_validate_json(state.model_dump_json()) == state, "the state would not be read back"
    assert not state.replies, "a call was answered that no prompt showed"
    if update.get("callback_query") is None and (sent := update.get("message")) is not None:
        assert sent["chat"]["type"] == "private", "a group was heard"
        assert sent.get("forward_origin") is None or not state.inbox, "a forward became a task"
    return True


def _check_answer(answer: str) -> None:
    outcome = Outcome(session="s", status="done", label=Label(level="public"), answer=answer)
    for part in messages.report(outcome, None, live_links=False)[: messages.MAX_PARTS]:
        assert utf16_length(part.text) <= messages.LONGEST_MESSAGE, "a message is too long to send"
        assert all(line.startswith(BAR) for line in part.text.splitlines()[1:]), "a line passes for Lockgate's"
        assert MARK not in part.text and messages.code_in(part.text) is None, "an answer passes for a prompt"
        assert "https://e" not in part.text, "a link would be previewed"
