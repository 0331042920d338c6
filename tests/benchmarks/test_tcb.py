"""What the kernel process may load. A package added here is added to what a reader must trust."""

import asyncio
import re

import pytest

PACKAGES = {
    *("trio", "attrs", "idna", "outcome", "sniffio", "sortedcontainers"),
    *("pydantic", "pydantic-core", "annotated-types", "typing-extensions", "typing-inspection"),
    *("cryptography", "cffi"),
    "h11",
}
SDKS = {"anthropic", "openai", "mcp"}
PARSERS = {
    *("beautifulsoup4", "markdownify", "lxml", "pypdfium2", "chardet", "pillow", "mammoth", "openpyxl", "python-pptx"),
    *("icalendar", "recurring-ical-events", "vobject", "json5"),
}


LAZY = """
if TYPE_CHECKING:
    from lockgate.lazy.one import One
    from lockgate.lazy.two import Two
def __getattr__(name): ...
"""


@pytest.fixture
def source(benchmarks):
    return benchmarks("tcb.imports").Source()


@pytest.fixture
def kernel(benchmarks, source):
    return benchmarks("tcb.processes").can_load(source, "Kernel")


@pytest.fixture
def source_of(benchmarks, tmp_path):
    def write(files):
        for name, text in {"__init__": "", **files}.items():
            (path := tmp_path / f"{name}.py").parent.mkdir(exist_ok=True)
            path.write_text(text)
        return benchmarks("tcb.imports").Source(tmp_path)

    return write


def test_the_kernel_imports_only_these_packages_and_no_sdk_or_parser(benchmarks, source, kernel):
    libraries = source.libraries(kernel)
    loaded = benchmarks("tcb.loaded").after_importing(kernel | libraries)
    assert not loaded.packages & (SDKS | PARSERS)
    assert loaded.packages == PACKAGES
    assert loaded.ours.keys() == kernel


def test_all_that_a_real_kernel_has_loaded_after_work_is_counted(benchmarks, kernel):
    loaded = asyncio.run(benchmarks("tcb.loaded").after_a_run())
    assert {"lockgate.kernel.requests.fetch", "lockgate.kernel.requests.shell"} <= loaded.ours.keys() <= kernel
    assert not loaded.packages & (SDKS | PARSERS)


def test_every_worker_that_the_kernel_starts_by_name_is_trusted_or_a_tool(benchmarks, source, kernel):
    texts = (source.modules[name].path.read_text() for name in source.within("lockgate.kernel"))
    named = {name for text in texts for name in re.findall(r'"(lockgate(?:\.\w+)+)', text)}
    assert "lockgate.workers.template" in named
    assert named - benchmarks("tcb.processes").trusted(source) <= {"lockgate.workers.tools"}


@pytest.mark.parametrize(
    ("text", "loaded"),
    [
        ("import os", []),
        ("def f():\n    import lockgate.other", ["other"]),
        ("from lockgate import other", ["other"]),
        ("if TYPE_CHECKING:\n    import lockgate.other", []),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    import lockgate.other", ["other"]),
        ("from lockgate.lazy.one import One", ["lazy", "lazy.one"]),
        ("from lockgate.lazy import Two", ["lazy", "lazy.two"]),
        ("from lockgate import lazy\nlazy.Two()", ["lazy", "lazy.two"]),
        ("from lockgate import lazy\ngetattr(lazy, name)", ["lazy", "lazy.one", "lazy.two"]),
    ],
)
def test_a_module_is_counted_if_some_import_can_load_it(source_of, text, loaded):
    source = source_of({"entry": text, "other": "", "lazy/__init__": LAZY, "lazy/one": "", "lazy/two": ""})
    assert source.closure(["lockgate.entry"]) == {"lockgate", *(f"lockgate.{name}" for name in ["entry", *loaded])}


def test_the_budget_counts_every_line_that_the_kernel_can_load_and_no_other(benchmarks, source_of):
    files = {"kernel/a": "# Why.\n\nimport lockgate.shared\n", "shared": "x = 1\n", "workers/b": "y = 2\n"}
    source, fault = source_of(files), benchmarks("tcb.budget").fault
    assert fault(source, 4) is None
    assert "can load 4 lines, and its budget is 3. A feature belongs in a worker." in fault(source, 3)


@pytest.mark.parametrize("where", ["", "def f():\n    ", "if TYPE_CHECKING:\n    "])
def test_a_cycle_is_named_wherever_its_import_stands(benchmarks, source_of, where):
    files = {"a": "from lockgate import b, c", "b": "from lockgate.c import x", "c": ""}
    fault = benchmarks("tcb.cycles").fault
    assert fault(source_of(files)) is None
    cycle = "Import cycle: lockgate.b -> lockgate.c -> lockgate.b"
    assert fault(source_of({**files, "c": f"{where}import lockgate.b"})) == cycle
