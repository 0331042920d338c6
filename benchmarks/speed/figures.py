"""Samples, the figures drawn from them, and the table. No I/O."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

MB = 1_000_000


@dataclass(frozen=True)
class Figure:
    value: float
    text: str


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def timing(samples: Sequence[float]) -> Figure:
    """The median, with the nearest-rank 95th percentile in brackets if there is more than one sample."""
    median, high = statistics.median(samples), sorted(samples)[math.ceil(len(samples) * 0.95) - 1]
    return Figure(median, duration(median) + (f" ({duration(high)})" if len(samples) > 1 else ""))


def memory(size: int) -> Figure:
    return Figure(size, f"{size / MB:.1f} MB")


def count(number: int) -> Figure:
    return Figure(number, f"{number:,}")


def yes_or_no(happened: bool) -> Figure:
    return Figure(math.nan, "yes" if happened else "no")


@dataclass(frozen=True)
class Line:
    work: str
    ours: Figure
    others: Mapping[str, Figure] = field(default_factory=dict)
    most: float | None = None
    """The target, as a multiple of the lowest of `others`."""
    under: Figure | None = None
    """The target, as a bound of its own."""
    absent: Mapping[str, str] = field(default_factory=dict)
    """The peers that could not be measured, and why."""

    @property
    def ratio(self) -> float | None:
        if not self.others or math.isnan(self.ours.value):
            return None
        return self.ours.value / min(other.value for other in self.others.values())

    @property
    def target(self) -> str:
        if self.under is not None:
            return f"under {self.under.text}"
        return "" if self.most is None else f"at most {self.most}x"

    @property
    def verdict(self) -> str:
        if self.under is not None:
            return "met" if self.ours.value < self.under.value else "**missed**"
        if self.most is None:
            return ""
        if self.ratio is None:
            return "unknown"
        if self.ratio > self.most:
            return "**missed**"
        return f"met, without {', '.join(self.absent)}" if self.absent else "met"

    def __str__(self) -> str:
        ranked = sorted(self.others.items(), key=lambda other: other[1].value)
        against = [f"{name}: {figure.text}" for name, figure in ranked]
        against += [f"{name}: not measured ({reason})" for name, reason in self.absent.items()]
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        return _row(self.work, self.ours.text, "; ".join(against), ratio, self.target, self.verdict)


def table(lines: Iterable[Line]) -> str:
    head = _row("Work", "Lockgate", "Against", "Ratio", "Target", "Result")
    return "\n".join([head, "|---" * 6 + "|", *map(str, lines)])


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
