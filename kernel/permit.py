"""What every broker takes: the proof that one use was decided, just now, and the one thing that it may reach."""

from dataclasses import dataclass

from lockgate.capabilities import scopes
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Channel, Endpoint, Resource, Route
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.reach import Bounds

Use = scopes.Scope | ConnectionScope | Route | Channel


@dataclass(frozen=True)
class Permit:
    """`Call.permit` makes one for the use of a handle, and `by_clearance` where there is no handle."""

    use: Use
    grant: Grant
    bounds: Bounds
    label: Label
    """Of whatever this use sends or writes."""
    recipients: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """Those that were decided together, for reading."""

    @classmethod
    def by_clearance(cls, use: Use, grant: Grant, label: Label, clearance: str) -> "Permit":
        """For what only the policy chooses, such as a model's route. Its clearance is the one rule."""
        if grant.table.levels.above(label.level, clearance):
            raise Refuse("denied", f"it is cleared for {clearance}, and this is {label.level}")
        return cls(use, grant, Bounds(), label)

    @property
    def name(self) -> str:
        """Of the policy's resource that it is for."""
        match self.use:
            case scopes.ServiceScope(name=name) | scopes.CalendarScope(name=name) | scopes.MailScope(account=name):
                return name
            case scopes.McpScope(server=name):
                return name
            case ConnectionScope():
                return self.use.service or self.use.program
            case scopes.ContactsScope() | scopes.MemoryScope() | scopes.ShellScope():
                return self.use.kind
        raise AssertionError("that permit is for none of the policy's resources")

    @property
    def resource(self) -> Resource:
        return self.grant.table.resources[self.name]

    @property
    def path(self) -> str:
        path = self.use.path if isinstance(self.use, scopes.FileScope) else self.resource.path
        assert path is not None, "that permit is not for a file"
        return path

    @property
    def endpoint(self) -> Endpoint:
        if (endpoint := (self.use if isinstance(self.use, Route | Channel) else self.resource).endpoint) is None:
            raise Refuse("failed", f"the policy no longer gives a server for {self.name}")
        return endpoint
