from lockgate.capabilities.events import Finding
from lockgate.kernel.programs import selftest


async def findings_of(kernel):
    return [Finding.model_validate_json(one) for one in await selftest.findings(kernel)]


async def test_every_attempt_of_the_self_test_is_refused(box):
    findings = await findings_of(box.kernel)
    assert [finding for finding in findings if finding.grade == "fail"] == []
    assert "cannot read hidden files" in [finding.name for finding in findings if finding.grade == "ok"]
    assert ("namespaces" in [finding.name for finding in findings]) != box.namespaces


async def test_an_old_landlock_is_a_failure_that_says_what_is_needed(box_under):
    (finding,) = await findings_of(box_under("[sandbox]\nlandlock_abi = 2").kernel)
    assert finding.grade == "fail"
    assert "need Landlock ABI 3" in finding.detail
