"""Between a form's fields and the policy's text. Only keys whose fields were changed are touched."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import tomlkit
from starlette.datastructures import FormData
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from lockgate.client import UsageError
from lockgate.dashboard.rendering import words
from lockgate.dashboard.settings import lines
from lockgate.dashboard.settings.comments import keep_comments
from lockgate.dashboard.settings.forms import FORMS, Field, Form

Table = MutableMapping[str, Any]


@dataclass(frozen=True)
class Entry:
    name: str
    """Its key in a named table, or its number in a list."""
    new: bool
    values: Mapping[str, str]
    """What each field shows."""
    facts: tuple[tuple[str, str], ...] = ()
    """All of its keys, whether or not the form has them."""
    was: Mapping[str, str] | None = None
    """What each field showed before the person typed."""


def entries(form: Form, policy: Mapping[str, Any]) -> list[Entry]:
    return [
        Entry(name, False, {field.key: _shown(field, table) for field in form.fields}, tuple(_facts(table)))
        for name, table in _tables(form, policy).items()
    ]


def blank(form: Form) -> Entry:
    return Entry("", True, {field.key: field.initial or field.default for field in form.fields})


def posted(form: Form, data: FormData) -> Entry:
    values = {field.key: str(data.get(f"field.{field.key}", "")).replace("\r\n", "\n") for field in form.fields}
    was = {field.key: str(data[name]) for field in form.fields if (name := f"was.{field.key}") in data}
    was = {key: unquote(value) for key, value in was.items()}
    return Entry(str(data.get("entry", "")).strip(), "new" in data, values, was=was or None)


def carried_over(form: Form, entry: Entry, policy: Mapping[str, Any]) -> Entry:
    """The fields that were typed, on the entry as it is now. If that has gone from the file, they are a new one."""
    if entry.new or (was := entry.was) is None:
        return entry
    listed = form.shape == "listed"  # then it has no name, and its number may now be another's
    same = [one for one in entries(form, policy) if (one.values == was if listed else one.name == entry.name)]
    if not same:
        return replace(entry, new=True)
    now = min(same, key=lambda one: one.name != entry.name)
    typed = [one.key for one in form.fields if _differs(one, entry.values[one.key], was.get(one.key, ""))]
    return replace(now, values={**now.values, **{key: entry.values[key] for key in typed}}, was=now.values)


def without_forms(policy: Mapping[str, Any]) -> dict[str, list[tuple[str, str]]]:
    """The tables that only the file's own editor changes."""
    covered = {form.table or field.key.partition(".")[0] for form in FORMS.values() for field in form.fields}
    return {name: [*_facts(table)] for name, table in policy.items() if name not in covered and isinstance(table, dict)}


def edit(text: str, form: Form, entry: Entry, *, remove: bool) -> str:
    """The new text is read back, and refused unless it means just what the edited document does."""
    meant = tomllib.loads(text)
    _change(meant, form, entry, remove=remove)
    for attempt in (_by_lines, _by_keys):
        with contextlib.suppress(ValueError, TOMLKitError):
            edited = attempt(text, form, entry, remove=remove)
            if _stated(tomllib.loads(edited), form) == _stated(meant, form):
                return edited
    raise UsageError("this part of the file is laid out in a way that a form cannot keep; change it under Policy file")


def _by_lines(text: str, form: Form, entry: Entry, *, remove: bool) -> str:
    """For a whole table that comes or goes, unless it is written inline."""
    if entry.new:
        added = tomlkit.document()
        _add(added, form, entry)
        emptied = tomllib.loads(text).get(form.table) == []
        return lines.with_table(lines.without(text, (form.table,)) if emptied else text, form.table, added.as_string())
    if remove and form.shape == "listed" and len(tomllib.loads(text)[form.table]) == 1:
        return lines.without(text, (form.table,))
    if remove:
        return lines.without(text, (form.table, str(int(entry.name) - 1) if form.shape == "listed" else entry.name))
    if (switch := _switched_off(form, entry)) is not None:
        return lines.without(text, (switch.key,))
    return text


def _by_keys(text: str, form: Form, entry: Entry, *, remove: bool) -> str:
    document = tomlkit.parse(text)
    _change(document, form, entry, remove=remove)
    return keep_comments(text, tomlkit.dumps(document))


def _stated(policy: Mapping[str, Any], form: Form) -> dict[str, Any]:
    """A table whose last entry was removed need not be written."""
    return {key: value for key, value in policy.items() if value or key != form.table}


def _switched_off(form: Form, entry: Entry) -> Field | None:
    return next((field for field in form.fields if field.kind == "switch" and not entry.values[field.key]), None)


def _change(document: Table, form: Form, entry: Entry, *, remove: bool) -> None:
    tables = _tables(form, document)
    if (entry.new or remove) and not form.noun:
        raise UsageError("these are added and removed in the policy file")
    if entry.new:
        _add(document, form, entry)
    elif entry.name not in tables:
        raise UsageError(f"there is no such entry under {form.title}")
    elif remove:
        del document[form.table][int(entry.name) - 1 if form.shape == "listed" else entry.name]
    else:
        _fill(tables[entry.name], form, entry)


def _tables(form: Form, policy: Any) -> dict[str, Any]:
    found = policy.get(form.table)
    if form.shape == "single":
        found = {"": policy}
    elif isinstance(found, list):
        found = {str(number): table for number, table in enumerate(found, 1)}
    return {name: table for name, table in found.items() if isinstance(table, dict)} if isinstance(found, dict) else {}


def _add(document: Table, form: Form, entry: Entry) -> None:
    if form.shape == "named" and not entry.name:
        raise UsageError(f"the new {form.noun} needs its {form.naming[0].lower()}")
    if form.shape == "named" and entry.name in _tables(form, document):
        raise UsageError(f"{form.table}.{entry.name}: the name is that of a {form.noun} which is already there")
    inline = isinstance(document.get(form.table), Array | InlineTable)
    table: Table = tomlkit.inline_table() if inline else tomlkit.table()
    _fill(table, form, entry)
    if form.table not in document:
        document[form.table] = tomlkit.aot() if form.shape == "listed" else tomlkit.table(is_super_table=True)
    if form.shape == "listed":
        document[form.table].append(table)
    else:
        document[form.table][entry.name] = table


def _fill(table: Table, form: Form, entry: Entry) -> None:
    changed = [field for field in form.fields if _differs(field, entry.values[field.key], _shown(field, table))]
    if (switch := _switched_off(form, entry)) is not None:
        if changed and switch not in changed:
            raise UsageError(f'tick "{switch.title}", or the other fields do nothing')
        changed = [switch]
    # A new entry states each choice, so that nobody takes it for an oversight.
    for field in (one for one in form.fields if one in changed or (entry.new and one.kind == "choice")):
        _put(table, field.key.split("."), _value(field, entry.values[field.key]), inline=form.shape != "single")


def _differs(field: Field, text: str, other: str) -> bool:
    return _value(field, text) != _value(field, other)


def _put(table: Table, path: list[str], value: object, *, inline: bool) -> None:
    """None removes the key, and a label that is left with nothing in it."""
    key, *rest = path
    if not rest:
        if value is None:
            table.pop(key, None)
        elif isinstance(value, list) and isinstance(table.get(key), list):
            _update(table[key], value)
        else:
            table[key] = value
        return
    if not isinstance(table.get(key), dict):
        table[key] = tomlkit.inline_table() if inline else tomlkit.table()
    _put(table[key], rest, value, inline=inline)
    if inline and not table[key]:
        del table[key]


def _update(items: list[Any], wanted: list[Any]) -> None:
    """In place, so that the items that stay keep their comments. No list in a form has an order that matters."""
    for item in [item for item in items if item not in wanted]:
        items.remove(item)
    items.extend([item for item in wanted if item not in items])


def _shown(field: Field, table: Mapping[str, Any]) -> str:
    value: object = table
    for key in field.key.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    match value:
        case None:
            return field.default
        case bool():
            return "on" if value else ""
        case dict() if field.kind == "switch":
            return "on"
        case list():
            return "\n".join(map(str, value))
    return str(value).strip().lower() if field.kind in ("choice", "level") else str(value)


def _value(field: Field, text: str) -> object:
    if field.kind == "flag":
        return bool(text)
    if field.kind == "switch":
        return {} if text else None
    if not text.strip():
        return None
    if field.kind == "lines":
        return [line.strip() for line in text.split("\n") if line.strip()]
    return int(text) if field.kind == "number" and re.fullmatch(r"\s*-?[0-9]{1,18}\s*", text) else text.strip()


def _facts(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        name = prefix + key.replace("_", " ") if key.islower() else prefix + key
        if isinstance(value, dict):
            yield from _facts(value, prefix if key == "label" else f"{name} ")
        elif isinstance(value, list):
            yield name, ", ".join(map(words, value)) or "none"
        elif isinstance(value, bool):
            yield name, "yes" if value else "no"
        else:
            yield name, words(value)
