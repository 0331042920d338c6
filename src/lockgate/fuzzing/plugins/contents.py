"""Random contents for files, replies, mail, events and contacts: mostly well formed, and sometimes damaged."""

import json
from collections.abc import Callable, Sequence

from pydantic import JsonValue

from lockgate.fuzzing.plugins.calls import OWNER, Reply, as_data
from lockgate.fuzzing.plugins.values import Values

PEOPLE = ("ann@example.com", "bob@example.org", OWNER)
MAX_BYTES = 200_000
_ENCODINGS = ("utf-8-sig", "utf-16", "cp1252")
_TYPES = ("application/json", "text/plain; charset=utf-8", "text/html", "text/plain; charset=unknown", "")
_TIMES = (
    ":20300115T100000Z",
    ":20300115T113000",
    ";VALUE=DATE:20300116",
    ";TZID=Europe/Berlin:20300331T023000",
    ";TZID=Nowhere/Else:20300115T100000",
)


class Contents:
    def __init__(self, values: Values, samples: Sequence[bytes], description: str) -> None:
        """A format that `description` mentions is the likeliest for a file."""
        self._values, self._chance, self._samples = values, values.chance, samples
        self._weights = [1, *(10 if name in description.lower() else 1 for name in ("csv", "json"))]

    def file(self) -> str:
        (text,) = self._chance.choices((self._lines, self._table, self._json), self._weights)
        return self._sample() or self._saved(text())

    def reply(self) -> Reply:
        choose, odd = self._chance.choice, self._values.odd
        status = choose((None, 201, 204, 304, 400, 401, 404, 429, 500, 503)) if odd() else 200
        if self._chance.random() < 0.6:
            return Reply(status=status, type=_TYPES[0], body=self._sample() or self._saved(self._json()))
        return Reply(status=status, type=choose(_TYPES), body=choose((self.file(), self._saved(self._page()))))

    def message(self) -> str:
        choose, text = self._chance.choice, self._values.text
        headers = {
            "From": f"Ann <{choose(PEOPLE)}>",
            "To": OWNER,
            "Subject": choose((text(), text(), "=?utf-8?b?w6k=?=")),
            "Date": "Tue, 15 Jan 2030 10:00:00 +0000",
            "Message-ID": f"<{self._chance.randrange(10**6)}@example.com>",
            "Content-Type": choose(("text/plain; charset=utf-8", "text/html", "multipart/mixed; boundary=part")),
        }
        body = self._page() if "html" in headers["Content-Type"] else self._lines()
        if "multipart" in headers["Content-Type"]:
            attached = f'Content-Disposition: attachment; filename="{text()}"\r\n\r\n{self._table()}'
            body = f"--part\r\n\r\n{body}\r\n--part\r\n{attached}\r\n--part--\r\n"
        return self._damaged(f"{self._fields(headers, ': ')}\r\n{body}".encode())

    def event(self) -> str:
        choose = self._chance.choice
        fields = {"UID": str(self._chance.randrange(10**6)), "SUMMARY": self._values.text()}
        fields |= dict(f"{name}{choose(_TIMES)}".split(":") for name in ("DTSTART", "DTEND"))
        extras = {"RRULE": "FREQ=DAILY", "ORGANIZER": f"mailto:{PEOPLE[0]}", "ATTENDEE": f"mailto:{OWNER}"}
        fields |= {name: one for name, one in extras.items() if self._chance.random() < 0.4}
        event = f"BEGIN:VEVENT\r\n{self._fields(fields, ':')}END:VEVENT\r\n"
        return as_data(f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{event}END:VCALENDAR\r\n".encode())

    def cards(self) -> str:
        def card() -> str:
            fields = {"FN": self._values.text(), "EMAIL": self._chance.choice(PEOPLE), "TEL": "+1 555 0100"}
            return f"BEGIN:VCARD\r\nVERSION:3.0\r\n{self._fields(fields, ':')}END:VCARD\r\n"

        return as_data("".join(card() for _ in range(self._values.size())).encode())

    def _fields(self, fields: dict[str, str], separator: str) -> str:
        """Some are left out, or given a value that does not belong there."""
        odd = self._values.odd
        kept = {name: self._values.text() if odd() and odd() else one for name, one in fields.items()}
        return "".join(f"{name}{separator}{one}\r\n" for name, one in kept.items() if not (odd() and odd()))

    def _lines(self) -> str:
        between, text = self._chance.choice((" ", " ", "=", ": ", "==", "\t")), self._values.text
        width = self._chance.randint(1, 3)
        return "".join(between.join(text() for _ in range(width)) + "\n" for _ in range(self._values.size()))

    def _table(self) -> str:
        values, columns = self._values, self._values.keys()
        cell = self._chance.choice((values.text, values.numeral, values.numeral))
        rows = [
            [values.text() if values.odd() and values.odd() else cell() for _ in range(len(columns) + self._miscount())]
            for _ in range(values.size())
        ]
        return "".join(",".join(row) + "\n" for row in (columns, *rows))

    def _miscount(self) -> int:
        return self._chance.choice((-1, 0, 1)) if self._values.odd() else 0

    def _json(self) -> str:
        return json.dumps(self._values.anything() if self._values.odd() else self._record(0))

    def _record(self, depth: int) -> JsonValue:
        """Its fields are often all of one type, so that whichever the tool reads may have the type that it expects."""
        values = self._values
        kinds: list[Callable[[], JsonValue]] = [values.text, values.number, values.integer, values.anything]
        kinds.append(lambda: [values.text(), values.numeral()])
        if depth == 0:
            inner = self._record(1)
            kinds += [lambda: inner, lambda: [inner]]
        kind = self._chance.choice(kinds)
        return {key: values.anything(1) if values.odd() else kind() for key in values.keys()}  # noqa: SIM118

    def _page(self) -> str:
        text = self._values.text
        return f'<html><title>{text()}</title><body><h1>{text()}</h1><a href="{text()}">{text()}</a></body></html>'

    def _sample(self) -> str:
        wanted = self._samples and self._chance.random() < 0.7
        return self._damaged(self._chance.choice(self._samples)) if wanted else ""

    def _saved(self, text: str) -> str:
        """As one of many programs might save it."""
        choose, odd = self._chance.choice, self._values.odd
        text = text[:MAX_BYTES].replace("\n", choose(("\r\n", "\r")) if odd() else "\n")
        return self._damaged(text.encode(choose(_ENCODINGS) if odd() and odd() else "utf-8", errors="replace"))

    def _damaged(self, data: bytes) -> str:
        for _ in range(3):
            if self._values.odd() and self._chance.random() < 0.5:
                start = self._chance.randint(0, len(data))
                end = self._chance.choice((start, start + 1, start + 8, len(data)))
                new = (b"", self._chance.randbytes(4), self._values.text().encode(), data[start:end][:100] * 20)
                data = data[:start] + self._chance.choice(new) + data[end:]
        return as_data(data)
