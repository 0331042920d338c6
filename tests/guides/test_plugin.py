"""The guide to a plugin works as it is written. A scripted model stands in for a real one."""

import pytest

from lockgate.testing import Call, ScriptedModel, Turn
from tests.guides.following import follow


@pytest.mark.timeout(900)
def test_a_plugin(tmp_path):
    script = [
        Turn(calls=[Call("total_hours", {"sheet": "may.csv", "project": "website"})]),
        lambda request: f"The website took {request.tool_results[0]} hours.",
    ]
    with ScriptedModel(script) as model:
        follow(
            "plugin.md", tmp_path / "home", environment={"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "none"}
        )
    assert "total_hours" in model.requests[0].tools
