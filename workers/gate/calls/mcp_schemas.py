"""A server's schema in a form that every provider takes, since one that is refused fails the whole request.

It is only ever loosened, and what is taken out is put in words. The server still checks its own arguments.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

MAX_BRANCHES = 256
LONGEST_BOUND = 1_000
"""llama.cpp writes a bound out as that many rules, and refuses a grammar with about 2,000."""

_Schema = dict[str, Any]

_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINERS, "$ref", "not", "enum", "const", "if", "then", "else")
_MERGED_AWAY = tuple(f"#/{key}/" for key in _NOT_AT_THE_TOP)
_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_HOLD_SCHEMAS = (*_COMBINERS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")
_NAME_SCHEMAS = ("properties", "$defs", "definitions")
# What llama.cpp makes a grammar of: anchored, with no class such as \d, no look-around and no lazy repetition.
_PLAIN_PATTERN = re.compile(r"\^(?>(?:\\[.\[\]()|{}*+?]|(?![(*+?}]\?|\{[0-9,]*[0-9]{4})[^\\^$]|(?<=\[)\^)+)\$")


class TooComplex(ValueError):
    pass


@dataclass
class _Arguments:
    """Those that one schema and its branches allow."""

    forms: dict[str, list[Any]] = field(default_factory=dict)
    """What each may look like."""
    required: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    """In words, what no list of required arguments can say."""
    open: bool = False

    def narrow(self, other: "_Arguments") -> None:
        """Both must hold, so either's word on an argument will do."""
        self.forms |= {name: forms for name, forms in other.forms.items() if self.forms.get(name, [{}]) == [{}]}
        self.required = list(dict.fromkeys([*self.required, *other.required]))
        self.choices += other.choices
        self.open |= other.open


def portable(schema: _Schema) -> tuple[_Schema, str]:
    """The schema to offer, and sentences to add to the tool's description."""
    if schema.keys().isdisjoint(_NOT_AT_THE_TOP):
        return _loosened(schema | {"type": "object"}), ""
    found = _arguments(schema, schema, iter(range(MAX_BRANCHES)), ())
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    properties = {name: forms[0] if len(forms) == 1 else {"anyOf": forms} for name, forms in found.forms.items()}
    properties |= {name: {} for name in found.required if name not in properties}
    flat |= {"type": "object", "properties": properties, "required": found.required}
    if found.open:
        flat["additionalProperties"] = True
    moved: _Schema = {}
    flat = _loosened(flat, schema, moved)
    if moved:
        flat["$defs"] = _mapping(flat.get("$defs")) | moved
    return flat, " ".join(dict.fromkeys(found.choices))


def _arguments(schema: Any, root: _Schema, budget: Iterator[int], followed: tuple[str, ...]) -> _Arguments:
    if next(budget, None) is None:
        raise TooComplex(f"its schema has more than {MAX_BRANCHES} branches")
    schema = _mapping(schema)
    found = _Arguments(
        forms={name: [form] for name, form in _mapping(schema.get("properties")).items()},
        required=[name for name in _listed(schema.get("required")) if isinstance(name, str)],
        open=bool(schema.get("additionalProperties")),
    )
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        found.narrow(_arguments(_target(root, reference), root, budget, (*followed, reference)))
    for branch in _listed(schema.get("allOf")):
        found.narrow(_arguments(branch, root, budget, followed))
    conditional = [schema.get("then"), schema.get("else")] if "if" in schema else []
    for branches in filter(None, (_listed(schema.get("anyOf")), _listed(schema.get("oneOf")), conditional)):
        found.narrow(_either([_arguments(one, root, budget, followed) for one in branches]))
    return found


def _either(branches: list[_Arguments]) -> _Arguments:
    found = _Arguments(open=any(one.open for one in branches))
    found.required = [name for name in branches[0].required if all(name in one.required for one in branches)]
    for branch in branches:
        for name, forms in branch.forms.items():
            known = found.forms.setdefault(name, [])
            known += [form for form in forms if form not in known]
    for name in (name for branch in branches for name in branch.required):
        found.forms.setdefault(name, [{}])
    if all(one.required for one in branches) and any(one.required != found.required for one in branches):
        sets = dict.fromkeys(" and ".join(_argument_in_words(one, name) for name in one.required) for one in branches)
        found.choices.append(f"Give {'; or '.join(sets)}.")
    return found


def _argument_in_words(branch: _Arguments, name: str) -> str:
    form = _mapping(branch.forms[name][0]) if len(branch.forms.get(name, ())) == 1 else {}
    values = [form["const"]] if "const" in form else _listed(form.get("enum"))
    return f"{name} = {values[0]!r}" if len(values) == 1 else name


def _loosened(schema: Any, root: _Schema | None = None, moved: _Schema | None = None) -> Any:
    """A part of `root` that is referred to, and may have been merged away, is copied to `moved`."""
    if isinstance(schema, list):
        return [_loosened(one, root, moved) for one in schema]
    if not isinstance(schema, dict):
        return schema
    kept, words = dict(schema), []
    if isinstance(pattern := kept.get("pattern"), str) and not _PLAIN_PATTERN.fullmatch(pattern):
        words.append(f"pattern: {kept.pop('pattern')}")
    words += [f"{key}: {kept.pop(key)}" for key in _BOUNDS if type(kept.get(key)) is int and kept[key] > LONGEST_BOUND]
    if words:
        kept["description"] = f"{kept.get('description', '')} ({', '.join(words)})".strip()
    for key in kept.keys() & _HOLD_SCHEMAS:
        kept[key] = _loosened(kept[key], root, moved)
    for key in kept.keys() & _NAME_SCHEMAS:
        kept[key] = {name: _loosened(one, root, moved) for name, one in _mapping(kept[key]).items()}
    if root is not None and moved is not None and str(kept.get("$ref")).startswith(_MERGED_AWAY):
        name = re.sub(r"[^A-Za-z0-9]", lambda found: f"-{ord(found[0]):x}-", kept["$ref"][2:]).replace("-2f-", "_")
        if name not in moved:
            if len(moved) == MAX_BRANCHES:
                raise TooComplex(f"its schema refers to more than {MAX_BRANCHES} parts of its branches")
            moved[name] = {}
            moved[name] = _loosened(_target(root, kept["$ref"]), root, moved)
        kept["$ref"] = f"#/$defs/{name}"
    return kept


def _target(root: _Schema, reference: str) -> Any:
    """What a JSON pointer leads to. One that leads nowhere allows anything."""
    found: Any = root
    for step in reference.split("/")[1:]:
        places = {str(at): one for at, one in enumerate(found)} if isinstance(found, list) else _mapping(found)
        found = places.get(step.replace("~1", "/").replace("~0", "~"), {})
    return found


def _mapping(value: object) -> _Schema:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
