"""What the kernel process may load. A package added here is added to what a reader must trust."""

PACKAGES = {
    *("trio", "attrs", "idna", "outcome", "sniffio", "sortedcontainers"),
    *("pydantic", "pydantic-core", "annotated-types", "typing-extensions", "typing-inspection"),
    *("cryptography", "cffi"),
    *("httpx2", "h11"),
    "psutil",
}
SDKS = {"anthropic", "openai", "mcp"}
PARSERS = {
    *("beautifulsoup4", "markdownify", "lxml", "pypdf", "charset-normalizer"),
    *("icalendar", "recurring-ical-events", "vobject", "json5"),
}


def test_the_kernel_imports_only_these_packages_and_no_sdk_or_parser(benchmarks):
    packages = benchmarks("tcb.loaded").everything().packages
    assert not packages & (SDKS | PARSERS)
    assert packages == PACKAGES


def test_blanks_comments_and_docstrings_are_not_code(benchmarks):
    source = '"""A module,\n\ndescribed."""\n\n# Why.\nTEXT = """two\nlines"""  # Why.\n"""Its meaning."""\nother = 1\n'
    assert benchmarks("tcb.lines").lines_of_code(source) == 3


def test_every_table_of_requests_is_read(benchmarks):
    requests, commands = benchmarks("tcb.tables").rows()
    assert "OpenFile" in requests["TOOL"] and "OpenFile" not in requests["AGENT"]
    assert "OpenSession" in commands
