"""Accounts and services as a person would name them, for the gate and the front ends alike."""

_ACCOUNTS = {"mailbox": ("mail", "mailbox"), "calendar": ("calendar",)}
"""Each kind of account, with the names that would only repeat it."""


def plainly(name: str) -> str:
    """A source or a destination: "the calendar work" is "your work calendar"."""
    article, _, rest = name.partition(" ")
    kind, _, own = rest.partition(" ")
    if article != "the" or not own or " " in own:
        return name
    if kind in _ACCOUNTS:
        return f"your {kind}" if own in _ACCOUNTS[kind] else f"your {own} {kind}"
    return f"the {own} service" if kind == "service" else name
