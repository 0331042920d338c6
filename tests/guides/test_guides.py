"""The guides' commands work as they are written. A scripted model stands in for a real one."""

import pytest

from lockgate.testing import Call, ScriptedModel, Turn
from tests.guides.following import follow

pytestmark = pytest.mark.timeout(900)


def agent(calls_by_task):
    """Makes the calls of the task that it recognises, one in each turn. Any other request is `doctor`'s."""

    def reply(request):
        for task, calls in calls_by_task.items():
            if task in request.text:
                made = len(request.tool_results)
                return Turn(calls=[calls[made]]) if made < len(calls) else "Done."
        return Turn(calls=[Call(request.tools[0], {})])

    return reply


def read(path):
    return Call("read_file", {"path": path})


def test_a_local_agent(tmp_path):
    script = agent(
        {
            "to-do list": [read("launch.md"), Call("write_file", {"path": "todo.md", "content": "- Ask Dana\n"})],
            "launch date": [read("launch.md"), Call("fetch", {"url": "https://example.com/?q=12+May"})],
            "that total": [read("hr/payroll.md"), Call("fetch", {"url": "https://example.com/?q=212500"})],
        }
    )
    with ScriptedModel(script) as model:
        follow("local-agent.md", tmp_path / "home", replacing={"http://127.0.0.1:11434": model.url})
    assert sorted(path.name for path in (tmp_path / "home/practice/notes").iterdir()) == ["hr", "launch.md"]


def test_grants_for_a_task(tmp_path):
    write = Call("write_file", {"path": "announcement.md", "content": "Version 2 is out."})
    with ScriptedModel(agent({"announcement": [read("CHANGES.md"), read("customers.md"), write]})) as model:
        follow(
            "grants.md", tmp_path / "home", environment={"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "none"}
        )
    assert (tmp_path / "home/practice/project/announcement.md").read_text() == "Version 2 is out."
    assert "Acme" not in str([request.body for request in model.requests])
