"""The trusted processes, and where each one starts. A package stands for all of its modules."""

from benchmarks.tcb.imports import TOP, Source

KERNEL = "Kernel"
ENTRIES = {
    KERNEL: ("kernel",),
    "Gate": ("workers.gate",),
    "Policy compiler": ("workers.policy",),
    "Keeper and wardens": ("workers.keeper", "sandbox.warden"),
    "Composers": ("workers.composers", "workers.drivers.calendar.writing"),
    "Drivers": ("workers.drivers", "workers.mcp"),
    "Reader": ("workers.reader",),
    "Templates that confine workers": ("workers.template",),
}


def can_load(source: Source, process: str) -> set[str]:
    return source.closure(name for entry in ENTRIES[process] for name in source.within(f"{TOP}.{entry}"))


def trusted(source: Source) -> set[str]:
    return {name for process in ENTRIES for name in can_load(source, process)}
