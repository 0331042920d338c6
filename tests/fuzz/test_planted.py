import importlib
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAULTS = runpy.run_path(str(ROOT / "fuzz/planted.py"))["FAULTS"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_fault_can_still_be_planted(fault):
    assert (ROOT / fault.file).read_text().count(fault.sound) == 1
    assert all((ROOT / path).exists() for path in fault.checks.split())


def test_each_check_can_still_be_switched_off(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    module = importlib.import_module("fuzz.switched_off")
    for fault in module.FAULTS:
        source = (ROOT / fault.file).read_text()
        assert source.count(fault.sound) == 1 and set(fault.checks.split()) <= set(module.SCENES), fault.name
        compile(source.replace(fault.sound, fault.broken), fault.file, "exec")
