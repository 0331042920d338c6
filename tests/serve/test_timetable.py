"""Schedules as the policy gives them, and when each is due."""

import json
import re
import time
from datetime import datetime, timedelta

import pytest

from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.schedules import Schedule
from lockgate.serve.timetable import next_due, up_to_date
from lockgate.workers.policy.load import load

at = datetime.fromisoformat


@pytest.fixture
def timing(policy_file):
    def timing(keys, rest='task = "Brief me"\ngrants = []'):
        policy_file.write_text(f"[schedules.brief]\n{rest}\n{keys}")
        return Schedule.model_validate_json(json.dumps(load(str(policy_file)).table.schedules[0])).timing

    return timing


def times(timing, start, count):
    now = at(start)
    return [(now := next_due(timing, now, now)).strftime("%a %d %H:%M") for _ in range(count)]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('at = "7:30"\ndays = "Weekdays"', ["Mon 05 07:30", "Tue 06 07:30"]),
        ('at = ["18:00", 06:00:00]\ndays = ["Sunday", "fri"]', ["Fri 02 18:00", "Sun 04 06:00"]),
        ('cron = "0 9 1 * *"', ["Sun 01 09:00", "Sun 01 09:00"]),
        ('every = "1h30m"', ["Fri 02 13:30", "Fri 02 15:00"]),
    ],
)
def test_the_next_times(timing, keys, expected):
    assert times(timing(f'{keys}\ntimezone = "UTC"'), "2026-01-02T12:00Z", 2) == expected


@pytest.mark.parametrize("named", [True, False])
def test_summer_time_neither_skips_nor_repeats_a_run(timing, named):
    nightly = timing('at = "02:30"' + '\ntimezone = "Europe/Berlin"' * named)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "Asia/Tokyo" if named else "Europe/Berlin")
            time.tzset()
            assert times(nightly, "2026-03-28T12:00Z", 2) == ["Sun 29 01:30", "Mon 30 00:30"]
            assert times(nightly, "2026-10-24T12:00Z", 2) == ["Sun 25 00:30", "Mon 26 01:30"]
            assert times(nightly, "2026-10-25T01:10Z", 1) == ["Mon 26 01:30"]
    finally:
        time.tzset()


def test_an_interval_keeps_in_step_after_a_gap(timing):
    assert next_due(timing('every = "1h"'), at("2026-01-05T09:40Z"), at("2026-01-02T12:15Z")) == at("2026-01-05T10:15Z")


def test_a_change_of_time_or_clock_neither_starts_a_run_nor_loses_one(timing):
    seven, eight = (timing(f'at = "{hour}:00"\ntimezone = "UTC"') for hour in (7, 8))
    mark = up_to_date(None, seven, now := at("2026-01-02T09:00Z"))
    assert (mark.due, up_to_date(mark, eight, now).due) == (at("2026-01-03T07:00Z"), at("2026-01-03T08:00Z"))
    assert up_to_date(mark, eight, mark.due + timedelta(minutes=1)) == mark
    assert up_to_date(mark, seven, at("2026-01-02T06:30Z")) == mark
    assert up_to_date(mark, seven, at("2025-01-02T09:00Z")).due == at("2025-01-03T07:00Z")


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ("", "exactly one of at, every, cron"),
        ('at = "7:00"\nevery = "1h"', "exactly one of"),
        ('at = "7pm"', "is not a time of day"),
        ("at = 7", "is not a time of day"),
        ('at = "7:00"\ndays = ["mo"]', "is not a day"),
        ('every = "1h"\ndays = "mon"', "days goes with at"),
        ('every = "5s"', "at least a minute"),
        ('every = "often"', "is not a length of time"),
        ('cron = "* * * * * *"', "five fields"),
        ('cron = "61 * * * *"', "bad minute"),
        ('cron = "0 0 31 2 *"', "bad day-of-month"),
        ('at = "7:00"\ntimezone = "Berlin"', "is not a time zone"),
        ('at = "7:00"\ndeliver = "mail"', "needs a [mail] account"),
        ('at = "7:00"\nroute = "big"', "no such route"),
    ],
)
def test_a_wrong_schedule_is_refused_in_words(timing, keys, fault):
    with pytest.raises(Misuse, match=f"schedules.brief.*{re.escape(fault)}"):
        timing(keys)


@pytest.mark.parametrize(
    ("rest", "fault"),
    [
        ('task = "Hi"', "grants: is required"),
        ('task = "Hi"\ngrants = ["use:memroy"]', "memory"),
        ('task = "Hi"\ngrants = "~/notes"', "a grant is read:PATH"),
        ('task = " "\ngrants = []', "may not be empty"),
    ],
)
def test_it_needs_a_task_and_grants_of_its_own(timing, rest, fault):
    with pytest.raises(Misuse, match=fault):
        timing('at = "7:00"', rest)
