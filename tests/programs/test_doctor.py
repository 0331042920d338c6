import pytest


async def findings_under(configure, sandbox):
    kernel = configure(f"[shell]\n[sandbox]\n{sandbox}")
    return [finding for finding in await kernel.doctor() if finding.area == "programs"]


@pytest.mark.parametrize(("namespaces", "cap"), [("true", ""), ("false", "landlock_abi = 2")])
async def test_every_attempt_of_the_self_test_is_refused(configure, namespaces, cap):
    confinement, *findings = await findings_under(configure, f"namespaces = {namespaces}\n{cap}")
    assert [finding for finding in (confinement, *findings) if finding.grade == "fail"] == []
    assert "cannot read hidden files" in [finding.name for finding in findings if finding.grade == "ok"]
    assert ("namespaces" in [finding.name for finding in findings]) == ("no namespaces" in confinement.detail)
    assert namespaces == "true" or "no namespaces" in confinement.detail


async def test_an_old_landlock_is_a_failure_that_says_what_is_needed(configure):
    (finding,) = await findings_under(configure, "landlock_abi = 1")
    assert finding.grade == "fail"
    assert "need Landlock ABI 2 (Linux 5.19" in finding.detail
