"""Interleaves the work of an agent and a person with kills and undo, and checks that the person loses nothing."""

import collections
import contextlib
import functools
import itertools
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from fuzz.driver import Seeds, drive, parser_for
from fuzz.sequences.home import Home
from fuzz.sequences.kernels import Kernels
from fuzz.sequences.sequence import Sequence

SEQUENCES_PER_STATE = 25
"""A state folder is shared to save starting kernels, and replaced so that a long run does not slow down."""


async def _run(seeds: Seeds, *, verbose: bool) -> None:
    counts: collections.Counter[str] = collections.Counter()
    remaining = iter(seeds)
    for first in remaining:
        with tempfile.TemporaryDirectory(prefix="lockgate-fuzz-") as scratch:
            folder = Path(scratch).resolve()
            (folder / "home").mkdir()
            os.environ.update(HOME=str(folder / "home"), XDG_CONFIG_HOME=str(folder / "home/.config"))
            async with contextlib.aclosing(Kernels(folder)) as kernels:
                for seed in itertools.chain([first], itertools.islice(remaining, SEQUENCES_PER_STATE - 1)):
                    home = Home(folder / f"home/{seed}")
                    await _run_one(seed, Sequence(seed, home, kernels, counts), verbose=verbose)
                    shutil.rmtree(home.root)
                    counts["sequences"] += 1
    print(", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) + ".")
    print(f"No finding in seeds {seeds.first} to {seeds.current}, in {seeds.elapsed:.0f} s.")


async def _run_one(seed: int, sequence: Sequence, *, verbose: bool) -> None:
    try:
        await sequence.run()
    except BaseException:
        print(f"Seed {seed}:\n{_listed(sequence)}", file=sys.stderr)
        raise
    print(f"{seed:>10} held for {len(sequence.steps) - 1} steps, {'with' if sequence.namespaces else 'no'} namespaces")
    print(_listed(sequence) + "\n" if verbose else "", end="", flush=True)


def _listed(sequence: Sequence) -> str:
    return "\n".join(f"{at:>4} {textwrap.indent(step, ' ' * 7).lstrip()}" for at, step in enumerate(sequence.steps))


def main() -> int:
    parser = parser_for("fuzz.sequences", __doc__)
    parser.add_argument("--verbose", action="store_true", help="print the steps of sequences that hold, too")
    options = parser.parse_args()
    seeds = Seeds(options)
    return drive(parser.prog, seeds, functools.partial(_run, seeds, verbose=options.verbose))


if __name__ == "__main__":
    sys.exit(main())
