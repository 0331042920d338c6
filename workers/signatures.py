"""Reads a tool's signature: the handles that it needs, and the arguments that the model must give."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, to_json

from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.orders import Invoke
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.workers.declare import Tool
from lockgate.workers.errors import Denied, ToolError
from lockgate.workers.handles import Handle, Link
from lockgate.workers.web import Service

_MAX_FAULTS = 20
_REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any
    optional: bool
    """Whether its type admits None."""
    notes: tuple[Any, ...]
    """The metadata of its `Annotated`."""
    handle: type[Handle] | None
    many: bool

    def need(self) -> Need:
        assert self.handle is not None
        fields: dict[str, object] = {"parameter": self.name, "kind": self.handle.kind, "access": self.handle.access}
        fields["every"] = self.many and self.handle.takes in ("name or nothing", "nothing")
        if self.handle is Service:
            fields |= {"service": self.notes[0], "allow": self.notes[1:]}
        elif isinstance(self.default, str):
            fields["default"] = self.default
        return Need.model_validate(fields)

    def field(self) -> tuple[Any, Any]:
        """Its type and default as the model sees them."""
        texts = [note for note in self.notes if isinstance(note, str)]
        annotation, rules = self.annotation, []
        if self.handle:
            texts.append(self.handle.hint)
            annotation = list[str] | str if self.handle.takes == "names" else list[str] if self.many else str
            annotation = annotation | None if self.optional else annotation
            rules = [note for note in self.notes if not isinstance(note, str)]
        described = [Field(description=texts[0])] if texts else []
        # The alias frees tools to use names that BaseModel keeps for itself, such as `json` and `schema`.
        annotation = Annotated[annotation, *described, *rules, Field(alias=self.name)]
        unnamed = self.handle is not None and self.handle.takes == "name or nothing"
        return annotation, self.default if self.default is not _REQUIRED else None if unnamed else ...

    @property
    def plain_type(self) -> type | None:
        """The type whose every value pydantic would pass unchanged, if there is one."""
        wanted = str if self.handle and not self.many else _peel(self.annotation)[0]
        ruled = isinstance(self.default, FieldInfo) or not all(isinstance(note, str) for note in self.notes)
        return wanted if wanted in (str, int, bool) and not ruled else None

    @property
    def has_plain_default(self) -> bool:
        fields = [note for note in self.notes if isinstance(note, FieldInfo)]
        ruled = isinstance(self.default, FieldInfo) or any(
            one.validate_default or not one.is_required() for one in fields
        )
        return self.default is not _REQUIRED and not ruled

    def lend(self, link: Link, order: Invoke) -> Handle | list[Handle] | None:
        assert self.handle is not None
        if self.handle.takes == "names":
            lent = order.handles.get(self.name, ())
            return None if self.optional and not lent else self.handle.gather(link, lent)
        handles = [self.handle(link, lent) for lent in order.handles.get(self.name, ())]
        if self.many:
            return None if self.optional and order.arguments.get(self.name) is None else handles
        if not handles and not self.optional:
            raise Denied(f"No handle was granted for {self.name}.")
        return handles[0] if handles else None


class Signature:
    """Raises TypeError, with one clear line, for a function that cannot be a tool."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        hints = get_type_hints(tool.function, include_extras=True)
        self._parameters = [_read(one, hints) for one in inspect.signature(tool.function).parameters.values()]
        given = (one for one in self._parameters if one.handle is None or one.handle.takes != "nothing")
        self._given = {f"field_{index}": one for index, one in enumerate(given)}
        self.plain = all(one.plain_type for one in self._given.values())

    @functools.cached_property
    def model(self) -> type[BaseModel]:
        """It takes longer to build than most tools take to run, so a call with plain arguments goes without."""
        fields: dict[str, Any] = {key: one.field() for key, one in self._given.items()}
        return create_model(self._tool.name, __config__=ConfigDict(extra="forbid"), **fields)

    def spec(self) -> ToolSpec:
        schema = self.model.model_json_schema(schema_generator=_Untitled)
        schema.pop("title", None)
        return ToolSpec(
            name=self._tool.name,
            description=inspect.getdoc(self._tool.function) or "",
            parameters=schema,
            needs=tuple(one.need() for one in self._parameters if one.handle),
            irreversible=self._tool.irreversible,
            query=self._tool.query,
        )

    def bind(self, link: Link, order: Invoke) -> dict[str, object]:
        """The function's arguments. Raises ToolError with a line for each fault in the model's."""
        # Models often send null for an argument that they mean to leave out.
        never_null = {
            one.name for one in self._parameters if not one.optional and (one.default is not _REQUIRED or one.handle)
        }
        sent = {key: value for key, value in order.arguments.items() if value is not None or key not in never_null}
        if (values := self._unchecked(sent)) is None:
            values = self._checked(sent)
        return values | {one.name: one.lend(link, order) for one in self._parameters if one.handle}

    def _unchecked(self, sent: JsonObject) -> dict[str, object] | None:
        """The arguments, if the model would leave them as they are."""
        given = {one.name: one for one in self._given.values()}
        fit = (
            type(sent[name]) is one.plain_type if name in sent else one.has_plain_default for name, one in given.items()
        )
        if sent.keys() <= given.keys() and all(fit):
            return {name: sent.get(name, one.default) for name, one in given.items()}
        return None

    def _checked(self, sent: JsonObject) -> dict[str, object]:
        try:
            checked = self.model.model_validate_json(to_json(sent))
        except ValidationError as error:
            raise ToolError(self._faults(error.errors(include_url=False))) from None
        if stray := sent.keys() & self._given.keys() - {one.name for one in self._given.values()}:
            # pydantic lets a field's own name pass beside its alias.
            raise ToolError(f"Bad arguments for {self._tool.name}:\n{min(stray)}: {self._unknown()}")
        return {one.name: getattr(checked, key) for key, one in self._given.items()}

    def _faults(self, faults: Sequence[ErrorDetails]) -> str:
        lines = [self._fault(fault) for fault in faults[:_MAX_FAULTS]]
        if len(faults) > _MAX_FAULTS:
            lines.append(f"and {len(faults) - _MAX_FAULTS:,} more")
        return "\n".join([f"Bad arguments for {self._tool.name}:", *lines])

    def _fault(self, fault: ErrorDetails) -> str:
        place = ".".join(map(str, fault["loc"]))[:100]
        if fault["type"] == "missing":
            advice = "this argument is required"
        elif fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            advice = self._unknown()
        else:
            advice = f"{fault['msg']} (got {fault['input']!r:.60})"
        return " ".join(f"{place}: {advice}".split())

    def _unknown(self) -> str:
        names = ", ".join(one.name for one in self._given.values())
        return f"no such argument; {self._tool.name} takes {names or 'none'}"


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every turn would pay for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _read(parameter: inspect.Parameter, hints: dict[str, Any]) -> Parameter:
    name = parameter.name
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        shown = parameter.replace(annotation=_REQUIRED, default=_REQUIRED)
        raise TypeError(f"{shown} cannot be passed by name; a tool has no *args, **kwargs or `/`")
    if name not in hints:
        raise TypeError(f"{name} has no type annotation; write, say, `{name}: str`")
    core, optional, notes = _peel(hints[name])
    many = get_origin(core) in (list, Sequence) and bool(get_args(core))
    inner = _peel(get_args(core)[0])[0] if many else core
    handle = inner if isinstance(inner, type) and issubclass(inner, Handle) else None
    read = Parameter(name, hints[name], parameter.default, optional or core is Any, notes, handle, many)
    if handle:
        _check_handle(read)
    return read


def _peel(annotation: Any) -> tuple[Any, bool, tuple[Any, ...]]:
    """The type inside any `Annotated` and `| None`, whether None is allowed, and the metadata."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        core, optional, notes = _peel(arguments[0])
        return core, optional, (*notes, *arguments[1:])
    if origin in (Union, UnionType) and NoneType in arguments:
        others = [one for one in arguments if one is not NoneType]
        core, _, notes = _peel(others[0]) if len(others) == 1 else (annotation, True, ())
        return core, True, notes
    return annotation, False, ()


def _check_handle(parameter: Parameter) -> None:
    name, default = parameter.name, parameter.default
    if parameter.handle is Service and (parameter.many or not parameter.notes):
        raise TypeError(f'{name} must name one service from the policy: Annotated[Service, "weather"]')
    if isinstance(default, FieldInfo):
        raise TypeError(f"{name} is a handle, so its Field goes inside Annotated[...]")
    if default is None and not parameter.optional:
        raise TypeError(f"{name} defaults to None, so its type must end in `| None`")
    if default not in (_REQUIRED, None) and not (default in ((), []) if parameter.many else type(default) is str):
        raise TypeError(f"{name} may only default to None or {'()' if parameter.many else 'a string'}")
