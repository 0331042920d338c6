"""The benchmark's own arithmetic and checks. Nothing here is timed."""

import asyncio
import itertools
import subprocess

import pytest


@pytest.fixture
def figures(benchmarks):
    return benchmarks("speed.figures")


def test_a_timing_is_the_median_and_the_95th_percentile(figures):
    assert figures.timing([n / 1000 for n in range(100, 0, -1)]).text == "50.5 ms (95.0 ms)"


@pytest.mark.parametrize(
    ("peers", "absent", "ending"),
    [
        ({"slow": 9, "fast": 4}, {}, "| fast: 4; slow: 9 | 0.50x | at most 0.5x | met |"),
        ({"slow": 9, "fast": 3}, {}, "| 0.67x | at most 0.5x | **missed** |"),
        ({"slow": 9}, {"fast": "no"}, "fast: not measured (no) | 0.22x | at most 0.5x | met, without fast |"),
        ({}, {"fast": "no"}, "| fast: not measured (no) |  | at most 0.5x | unknown |"),
    ],
)
def test_a_target_is_judged_by_the_fastest_peer_and_an_absent_one_is_named(figures, peers, absent, ending):
    others = {name: figures.count(value) for name, value in peers.items()}
    assert str(figures.Line("Work", figures.count(2), others, most=0.5, absent=absent)).endswith(ending)


def test_contenders_take_turns_and_the_start_of_each_block_is_dropped(benchmarks, monkeypatch):
    sampling, order = benchmarks("speed.sampling"), itertools.count()
    monkeypatch.setattr(sampling, "SETTLE", 0)

    async def place():
        return next(order)

    found = asyncio.run(sampling.interleave({"a": place, "b": place}, rounds=2, dropped=1, kept=2))
    assert found == {"a": [1, 2, 10, 11], "b": [4, 5, 7, 8]}


def test_a_peer_that_does_not_confine_is_not_timed(benchmarks, tmp_path):
    peers = benchmarks("speed.peers")

    class Unconfined:
        async def run(self, command):
            return 0, 0, subprocess.check_output(command, text=True)

    (outside := tmp_path / "outside").mkdir()
    with pytest.raises(peers.Wrong, match="in outside, read: True, wrote: True"):
        asyncio.run(peers._check_confinement(Unconfined(), tmp_path, outside, write=True))


def test_the_release_makes_the_call_and_a_wrong_result_is_no_sample(benchmarks, tmp_path):
    release, wrong = benchmarks("speed.release"), benchmarks("speed.sampling").Wrong
    scene = benchmarks("speed.scene").Scene(tmp_path.resolve(), tmp_path, quick=True)

    async def call():
        async with release.running(scene, lambda theirs: theirs.grants) as released:
            if released.driver is None:
                pytest.skip(released.why_absent)
            await released.timed("word_count", "200", file="note0.txt")[release.NAME]()
            with pytest.raises(wrong, match=r"got \(1, "):
                await released.timed("word_count", "200", file="absent.txt")[release.NAME]()

    asyncio.run(call())
