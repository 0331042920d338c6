"""What a person has typed and not yet saved. It is kept apart from the file, which may change meanwhile."""

from dataclasses import dataclass

from lockgate.dashboard.settings.editing import Entry
from lockgate.dashboard.settings.forms import Form


@dataclass(frozen=True)
class Change:
    version: str
    """Of the file, when it was typed."""
    form: Form | None = None
    entry: Entry | None = None
    remove: bool = False
    text: str = ""
    """With no form, the whole policy."""

    @property
    def tab(self) -> str:
        return self.form.tab if self.form else "file"
