"""What every broker takes first: the proof that one use was decided, just now."""

from dataclasses import dataclass

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.labels import Label
from lockgate.capabilities.reach import Bounds


@dataclass(frozen=True)
class Permit:
    """`Call.permit` makes one for the use of a handle, and `by_clearance` where there is no handle."""

    grant: Grant
    bounds: Bounds
    label: Label
    """Of whatever this use sends or writes."""

    @classmethod
    def by_clearance(cls, grant: Grant, label: Label, clearance: str) -> "Permit":
        """For an endpoint that only the policy chooses, such as a model's route. Its clearance is the one rule."""
        if grant.table.levels.above(label.level, clearance):
            raise Refuse("denied", f"it is cleared for {clearance}, and this is {label.level}")
        return cls(grant, Bounds(), label)
