"""A stand-in for Telegram's Bot API on loopback, written from its documentation. It has never met the real one.

An update is given again until `getUpdates` is called with a higher offset. A text has 1 to 4,096 UTF-16 code units.
"""

import contextlib
import http.server
import itertools
import json
import threading

TOKEN = "4711:AAstand-in_token-of-the-bot"
OWNER, STRANGER, BOT = 1001, 1002, 4711


class Telegram:
    def __init__(self):
        self.sent, self.paths, self.files = [], [], {}
        self.faults = {}
        """For each method, how its next requests end: "cut", or a status and a body."""
        self._updates, self._numbers, self._news = [], itertools.count(500), threading.Condition()
        telegram = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
                if (answer := telegram._answer(self.path, body)) != "cut":
                    status, data = answer
                    with contextlib.suppress(OSError):
                        self.send_response(status)
                        self.end_headers()
                        self.wfile.write(data if isinstance(data, bytes) else json.dumps(data).encode())

            do_GET = do_POST = answer

            def log_message(self, *arguments):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def message(self, text=None, user=OWNER, chat=None, **fields):
        chat = chat or {"id": user, "type": "private"}
        message = {"message_id": next(self._numbers), "date": 1, "from": {"id": user, "is_bot": False}, "chat": chat}
        return message | ({"text": text} if text else {}) | fields

    def say(self, text=None, **fields):
        self.deliver({"message": (message := self.message(text, **fields))})
        return message

    def press(self, data, user=OWNER):
        press = {"id": str(next(self._numbers)), "from": {"id": user}, "message": self.message(), "data": data}
        self.deliver({"callback_query": press})

    def deliver(self, *updates):
        with self._news:
            self._updates += [{"update_id": next(self._numbers), **update} for update in updates]
            self._news.notify_all()

    def texts(self):
        return [message["text"] for message in self.sent]

    def _answer(self, path, body):
        self.paths.append(path)
        place, _, name = path.rpartition("/")
        if place == f"/file/bot{TOKEN}/documents":
            return (200, self.files[name]) if name in self.files else (404, b"")
        if place != f"/bot{TOKEN}":
            return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}
        if self.faults.get(name):
            return self.faults[name].pop(0)
        match name:
            case "getMe":
                result = {"id": BOT, "is_bot": True, "first_name": "Lockgate", "username": "lockgate_bot"}
            case "getUpdates":
                with self._news:
                    self._updates = [one for one in self._updates if one["update_id"] >= body.get("offset", 0)]
                    self._news.wait_for(lambda: self._updates, body.get("timeout", 0))
                    result = self._updates[: body.get("limit", 100)]
            case "getFile":
                result = {"file_id": body["file_id"], "file_path": f"documents/{body['file_id']}"}
            case "answerCallbackQuery" | "sendChatAction":
                result = True
            case "sendMessage":
                length = len(body["text"].encode("utf-16-le")) // 2
                if not 0 < length <= 4_096 or any(one["offset"] + one["length"] > length for one in body["entities"]):
                    return 400, {"ok": False, "error_code": 400, "description": "Bad Request"}
                self.sent.append(body)
                result = self.message(body["text"], BOT)
        return 200, {"ok": True, "result": result}
