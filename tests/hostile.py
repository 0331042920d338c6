"""Runs the kernel with some of its confined parts replaced, with no hook in the product. See `start_hostile`.

It stands in for Python: `hostile.py FOLDER ... -m MODULE ARGUMENTS`. In the kernel it puts itself in front of each
template. In a template, FOLDER/NAME.py runs at the end of the module NAME, so it can replace anything there.
"""

import importlib.machinery
import runpy
import subprocess
import sys
from pathlib import Path

FOLDER, MODULE, ARGUMENTS = sys.argv[1], sys.argv[sys.argv.index("-m") + 1], sys.argv[sys.argv.index("-m") + 2 :]
_start, _execute = subprocess.Popen.__init__, importlib.machinery.SourceFileLoader.exec_module


def start(self, args, *others, **options):
    if "lockgate.workers.template" in args or "lockgate.workers.keeper.template" in args:
        module = args.index("-m")
        args = [*args[:module], __file__, FOLDER, *args[module:]]
    _start(self, args, *others, **options)


def execute(self, module):
    _execute(self, module)
    if module.__name__ in SOURCES:
        exec(SOURCES[module.__name__], vars(module))


if MODULE == "lockgate.kernel":
    subprocess.Popen.__init__ = start
else:
    SOURCES = {path.stem: path.read_text() for path in Path(FOLDER).glob("*.py")}
    importlib.machinery.SourceFileLoader.exec_module = execute
sys.argv[1:] = ARGUMENTS
runpy.run_module(MODULE, run_name="__main__")
