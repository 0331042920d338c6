"""Prints the lines of ours and the libraries that each trusted process can load, and their total."""

import argparse
import importlib.metadata
from pathlib import Path

from benchmarks.tcb.imports import PACKAGE, Source
from benchmarks.tcb.processes import ENTRIES, can_load, trusted


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tcb", description=__doc__)
    parser.add_argument("--files", choices=ENTRIES, metavar="PROCESS", help="list the files of one row instead")
    parser.add_argument("--package", type=Path, default=PACKAGE, help="the src/lockgate of another checkout")
    options = parser.parse_args()
    if not (options.package / "__init__.py").is_file():
        parser.error(f"{options.package} is not a package")
    source = Source(options.package)
    if options.files:
        for name in sorted(can_load(source, options.files)):
            print(f"{source.lines([name]):6} {source.modules[name].path.relative_to(options.package)}")
    else:
        _print_table(source)


def _print_table(source: Source) -> None:
    rows = {process: can_load(source, process) for process in ENTRIES}
    rows["All that is trusted, each file once"] = trusted(source)
    owners = importlib.metadata.packages_distributions()
    print("| Process | Files | Lines | Libraries that it imports |\n|---|---|---|---|")
    for title, names in rows.items():
        tops = {library.partition(".")[0] for library in source.libraries(names)}
        libraries = sorted({owner.lower().replace("_", "-") for top in tops for owner in owners.get(top, [top])})
        print(f"| {title} | {len(names)} | {source.lines(names):,} | {', '.join(libraries)} |")


if __name__ == "__main__":
    main()
