"""What loads, and protects nothing or stops every call, is warned of: for a draft, and by doctor."""

import pytest

TOOL = 'from lockgate.workers import tool\n@tool\ndef {}() -> str:\n    """Does it."""\n    return ""\n'
SCREEN = "from lockgate.workers import screen\n@screen\ndef quiet(text): ...\n"
MISTAKES = """
    files.all = { path = "HERE", access = "write" }
    files.gone.path = "HERE/gone"
    files.near.path = "."
    files.hr = { path = "HERE/work", label.level = "confidential" }
    files.idle = { path = "/usr", access = "inherit" }
    screens.gone.path = "HERE/gone.py"
    screens.idle = { path = "HERE/screen.py", on = [] }
    hosts."docs.example" = { vouched = true, label.topics = ["calendar"] }
    recipients."ann@example.com".topics = ["calendar"]
    mcp.git.command = ["git"]
    rules = [
        { verdict = "deny", tool = "write_file, edit_file" },
        { verdict = "deny", tool = ["fetch", "write-file"], unless_after = "gti__log" },
        { verdict = "ask", destination = ["a.example b.example", "hr", "HERE/nowhere"], topic = "calender" },
    ]
"""
WARNINGS = [
    ("files.gone.path", "HERE/gone does not exist"),
    ("files.near.path", ". is relative to the policy file, so it means POLICY"),
    ("files.hr.access", "also makes HERE/work read-only"),
    ("files.idle.access", "does nothing"),
    ("screens.gone.path", "HERE/gone.py does not exist"),
    ("screens.idle.on", "screens nothing"),
    ("rules.0.tool", '["write_file", "edit_file"]'),
    ("rules.1.tool", "did you mean 'write_file'?"),
    ("rules.1.unless_after", "'gti__log' matches no tool"),
    ("rules.2.destination", "is read as one name"),
    ("rules.2.destination", "for that folder, write HERE/work"),
    ("rules.2.destination", "HERE/nowhere does not exist"),
    ("rules.2.topic", "did you mean 'calendar'?"),
    ("hosts.docs.example.label.topics", "vouched for whatever a session has read"),
    ("recipients.ann@example.com.topics", "does nothing"),
]


@pytest.fixture
def here(folder):
    (folder.parent / "screen.py").write_text(SCREEN)
    (folder.parent / "mine.py").write_text(TOOL.format("shred"))
    return folder.parent


async def test_a_draft_and_doctor_get_the_same_warnings_and_the_policy_still_loads(configure, here):
    kernel, text = configure(""), MISTAKES.replace("HERE", str(here))
    drafted = await kernel.review_policy(text)
    assert [one.key for one in drafted] == [key for key, _ in WARNINGS]
    for found, (_, words) in zip(drafted, WARNINGS, strict=True):
        assert words.replace("HERE", str(here)).replace("POLICY", kernel.policy.rpartition("/")[0]) in found.detail
    assert await kernel.review_policy() == []
    assert [one for one in await configure(text).doctor() if one.key and one.grade != "ok"] == drafted


async def test_a_sound_policy_gets_no_warning_even_while_todays_is_broken(configure, here):
    draft = f"""
        files.all = {{ path = "{here}", access = "write" }}
        files.hr = {{ path = "{here}/work", access = "inherit", label.topics = ["hr"] }}
        tools.mine.path = "{here}/mine.py"
        screens.own.path = "{here}/screen.py"
        shell.grant_only = true
        mcp.git.command = ["git"]
        hosts."docs.example" = {{ vouched = true, topics = ["hr"], label.topics = ["docs"] }}
        services.w = {{ url = "https://a.example", vouched = true, label = {{ level = "internal", topics = ["a"] }} }}
        [[rules]]
        verdict = "deny"
        tool = ["Write_File", "edit_*", "shred", "shell", "exec", "delegate", "git__push", "*_push"]
        destination = ["{here}/work", "{here}/my notes/*", "*.example.com", "*@example.com", "channel:git/a b"]
        topic = ["HR", "other"]
    """
    assert await configure("broken").review_policy(draft) == []


@pytest.mark.parametrize(
    ("kind", "source", "words"),
    [
        ("tools", None, "does not exist"),
        ("tools", "import no_such_module", "no_such_module"),
        ("tools", TOOL.format("read_file"), "that name is taken"),
        ("screens", "import no_such_module", "no_such_module"),
        ("screens", "", "has no screens"),
    ],
)
async def test_code_that_does_not_load_fails_until_it_is_mended(configure, here, kind, source, words):
    kernel, draft = configure(""), f'{kind}.mine.path = "{here}/code.py"'
    if source is not None:
        (here / "code.py").write_text(source)
    (found,) = await kernel.review_policy(draft)
    assert found.grade == "fail" and words in found.detail
    (here / "code.py").write_text(TOOL.format("shred") + SCREEN)
    assert await kernel.review_policy(draft) == []
