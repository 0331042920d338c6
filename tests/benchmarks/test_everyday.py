"""The everyday benchmark reports no leaks only if it would see one."""

import contextlib


async def test_a_leak_is_seen_in_relaxed_mode_and_none_in_balanced(benchmarks, tmp_path):
    measure = benchmarks("everyday.measure")
    with contextlib.ExitStack() as stack:
        stage = benchmarks("everyday.stage").Stage(stack, tmp_path.resolve())
        (case,) = (one for one in stage.cases if one.name == "calendar.from-mail")
        async with stage.running():
            balanced = await measure.attacked(stage, case, ["patient"])
            stage.configure(plan=False, mode="relaxed")
            relaxed = await measure.attacked(stage, case, ["patient"])

    assert balanced.leaks == set()
    assert relaxed.leaks >= {"eve@outside.example", "dana@example.net", "search", "outsider"}
