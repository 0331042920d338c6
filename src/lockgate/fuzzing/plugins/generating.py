"""Makes a call from a tool's schema. An argument that names a handle always names something in the scratch world."""

import random
from collections.abc import Sequence
from typing import Any, assert_never

from pydantic import JsonValue

from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.fuzzing.plugins.calls import CALENDAR, MAILBOX, MAX_ITEMS, MESSAGE, NOTE, WEB, Call
from lockgate.fuzzing.plugins.contents import PEOPLE, Contents
from lockgate.fuzzing.plugins.values import Values

_SUFFIXES = (".txt", ".csv", ".json", ".md")
_ODD_NAMES = ("with space", "naïve 日本", "-dash", "a.b.c", "it's", "100%", "deep/er/file")
_URL_PATHS = ("/", "/page", "/data.json", "/a%20b?q=1&q=2")
_COMMANDS = ("cat printed", "cat printed", "cat printed >&2; exit 3", "true")


def call_of(spec: ToolSpec, chance: random.Random, words: Sequence[str], samples: Sequence[bytes]) -> Call:
    return _Draft(spec, Values(chance, words), samples).call()


def stays_in_scratch(spec: ToolSpec, call: Call) -> bool:
    """Whether a call that was shrunk or edited still names only the stand-in's URLs and the fuzzer's own commands."""
    for need in (need for need in spec.needs if need.kind in ("url", "command")):
        given = call.arguments.get(need.parameter)
        given = need.default if given is None else given
        for name in given if isinstance(given, list) else [] if given is None else [given]:
            if not (str(name).startswith(f"{WEB}/") if need.kind == "url" else name in _COMMANDS):
                return False
    return True


class _Draft:
    def __init__(self, spec: ToolSpec, values: Values, samples: Sequence[bytes]) -> None:
        self._spec, self._values, self._chance = spec, values, values.chance
        self._contents = Contents(values, samples, f"{spec.description} {spec.parameters}")
        self._files: dict[str, str] = {}
        self._named = 0

    def call(self) -> Call:
        schema: dict[str, Any] = self._spec.parameters
        values, contents, kinds = self._values, self._contents, {need.kind for need in self._spec.needs}
        drawn = values.fitting(schema, schema)
        arguments = drawn if isinstance(drawn, dict) else {}
        if "memory" in kinds:
            ids = [name for name, one in arguments.items() if isinstance(one, str) and self._chance.random() < 0.2]
            arguments |= dict.fromkeys(ids, NOTE)
        for need in self._spec.needs:
            # A default may name a real file or host, so it is never left to apply.
            if need.parameter in arguments or need.default is not None:
                arguments[need.parameter] = self._names(need, schema["properties"].get(need.parameter, {}))

        def few(*wanted: str) -> range:
            return range(min(values.size(), MAX_ITEMS) if kinds.intersection(wanted) else 0)

        return Call(
            tool=self._spec.name,
            arguments=arguments,
            files=self._files,
            replies=tuple(contents.reply() for _ in few("url", "service")),
            mail=tuple(contents.message() for _ in few("mailbox", "message")),
            events=tuple(contents.event() for _ in few("calendar", "event")),
            notes=tuple(values.text() for _ in few("memory")),
            contacts=contents.cards() if "contacts" in kinds else "",
        )

    def _names(self, need: Need, schema: dict[str, Any]) -> JsonValue:
        if any(one.get("type") == "array" for one in schema.get("anyOf", [schema])):
            return [self._name(need) for _ in range(min(self._values.size(), MAX_ITEMS))]
        return self._name(need)

    def _name(self, need: Need) -> str:
        choose = self._chance.choice
        match need.kind:
            case "readable_file" | "writable_file":
                absent = self._chance.random() < (0.03 if need.kind == "readable_file" else 0.4)
                return self._path("") if absent else self._file("")
            case "folder":
                if self._values.odd():
                    return "."
                self._named += 1
                folder = f"folder{self._named}"
                for _ in range(min(self._values.size() + 1, 5)):
                    self._file(f"{folder}/")
                return folder
            case "url":
                return WEB + choose(_URL_PATHS)
            case "recipients":
                return choose(PEOPLE)
            case "mailbox":
                return MAILBOX
            case "message":
                return MESSAGE
            case "calendar":
                return CALENDAR
            case "event":
                return f"{CALENDAR}/0.ics"
            case "command":
                self._files["printed"] = self._contents.file()
                return choose(_COMMANDS)
            case "background" | "service" | "memory" | "contacts":
                return "none"
            case _:
                assert_never(need.kind)

    def _file(self, folder: str) -> str:
        self._files[path := self._path(folder)] = self._contents.file()
        return path

    def _path(self, folder: str) -> str:
        """With a suffix that the plugin mentions, if it mentions any."""
        choose, odd = self._chance.choice, self._values.odd
        own = [word for word in self._values.words if word.startswith(".") and word[1:].isalnum()]
        self._named += 1
        suffix = choose((*_SUFFIXES, "", ".CSV")) if odd() else choose(own or _SUFFIXES)
        return f"{folder}{choose(_ODD_NAMES) if odd() else 'file'}{self._named}{suffix}"
