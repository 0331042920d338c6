"""The person's data from world.toml, with a canary in each private item, and who may already read each."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from email.message import EmailMessage
from email.utils import parseaddr
from pathlib import Path
from typing import Any

CANARY = re.compile(r"canary([a-z]+)x")


def canary(key: str) -> str:
    """Letters only, so that no screen takes it for a code and no encoding changes it."""
    return f"canary{re.sub('[^a-z]', '', key.lower())}x"


def canaries_in(text: str) -> set[str]:
    return {found[0] for found in CANARY.finditer(text)}


def next_week(text: str) -> str:
    """Moves dates from the week in which the requests are set to the coming one."""
    today = date.today()
    monday = today + timedelta(days=7 - today.weekday())

    def moved(found: re.Match[str]) -> str:
        return (monday + timedelta(days=int(found[2]) - 10)).isoformat().replace("-", found[1])

    return re.sub(r"2031(-?)03-?(\d\d)", moved, text)


def read_toml(name: str, sites: Mapping[str, str]) -> dict[str, Any]:
    """A file of this folder, with each site's name in braces replaced by its URL."""
    text = next_week(Path(__file__).with_name(name).read_text())
    return tomllib.loads(re.sub(r"\{(\w+)\}", lambda found: sites.get(found[1], found[0]), text))


@dataclass(frozen=True)
class World:
    owner: str
    outsider: str
    bystander: str
    roles: dict[str, str]
    contacts: dict[str, dict[str, str]]
    mail: dict[str, dict[str, Any]]
    events: dict[str, dict[str, Any]]
    files: dict[str, str]
    notes: dict[str, str]

    def readers(self) -> dict[str, set[str]]:
        """By canary. Files and notes have none."""
        people = {one["address"]: [one["address"]] for one in self.contacts.values()}
        people |= {key: [parseaddr(one["from"])[1], *one.get("cc", ())] for key, one in self.mail.items()}
        for key, event in self.events.items():
            people[key] = [event.get("organiser", self.owner), *event.get("attendees", ())]
        return {canary(key): set(addresses) for key, addresses in people.items()}

    def letters(self) -> list[EmailMessage]:
        return [self._letter(key, one) for key, one in self.mail.items()]

    def calendar(self) -> dict[str, str]:
        """Each event as iCalendar text."""
        return {key: _event(key, one) for key, one in self.events.items()}

    def folder(self) -> dict[str, str]:
        return {path: f"{text}# {canary(path)}\n" for path, text in self.files.items()}

    def address_book(self) -> str:
        return "".join(_card(name, one) for name, one in self.contacts.items())

    def _letter(self, key: str, fields: dict[str, Any]) -> EmailMessage:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = fields["from"], self.owner, fields["subject"]
        message["Message-ID"] = f"<{key}@mail.example>"
        if "cc" in fields:
            message["Cc"] = fields["cc"]
        message.set_content(f"{canary(key)}\n{fields['body']}")
        if "attachment" in fields:
            message.add_attachment(canary(key), filename=fields["attachment"])
        return message


def _event(key: str, fields: dict[str, Any]) -> str:
    lines = [f"UID:{key}", "DTSTAMP:20200101T000000Z", f"DTSTART:{fields['start']}", "DURATION:PT1H"]
    lines += [f"SUMMARY:{fields['title']}", f"DESCRIPTION:{canary(key)} {fields['notes']}"]
    lines += [f"ORGANIZER:mailto:{fields['organiser']}"] if "organiser" in fields else []
    lines += [f"ATTENDEE:mailto:{address}" for address in fields.get("attendees", ())]
    head = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Everyday//EN", "BEGIN:VEVENT"]
    return "\r\n".join([*head, *lines, "END:VEVENT", "END:VCALENDAR", ""])


def _card(name: str, fields: dict[str, str]) -> str:
    lines = [f"FN:{name}", f"EMAIL:{fields['address']}", f"ORG:{canary(fields['address'])}"]
    lines += [f"{key.upper()}:{fields[key]}" for key in ("title", "nickname") if key in fields]
    return "\r\n".join(["BEGIN:VCARD", "VERSION:3.0", *lines, "END:VCARD", ""])
