import pytest
import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.tasks import tasks


async def test_a_failure_beside_a_cancellation_is_raised_as_it_is():
    async def fail_when_cancelled():
        try:
            await trio.sleep_forever()
        finally:
            raise Failure("late")

    with trio.CancelScope() as scope, pytest.raises(Failure, match="late"):
        async with tasks() as nursery:
            nursery.start_soon(fail_when_cancelled)
            scope.cancel()
            await trio.sleep_forever()


async def raised_from(first, late):
    """What a nursery raises when one task fails, and another fails as it is cancelled."""

    async def fail_when_cancelled():
        try:
            await trio.sleep_forever()
        finally:
            raise late

    with pytest.raises(Exception) as caught:
        async with tasks() as nursery:
            nursery.start_soon(fail_when_cancelled)
            raise first
    return caught.value


@pytest.mark.parametrize(
    ("mild", "grave"),
    [
        (Refuse("denied", "no"), AssertionError()),
        (Failure("no"), AssertionError()),
        (KeyError(), AssertionError()),
        (Refuse("denied", "no"), KeyError()),
        (trio.BrokenResourceError(), KeyError()),
        (Refuse("denied", "no"), Failure("the disk is full")),
    ],
)
async def test_a_milder_failure_never_hides_a_graver_one(mild, grave):
    assert await raised_from(mild, grave) is grave
    assert await raised_from(grave, mild) is grave
    assert await raised_from(mild, ExceptionGroup("nested", [Refuse("denied", "no"), grave])) is grave
    assert type(mild).__name__ in grave.__notes__[0]


async def test_a_refusal_is_raised_before_the_cut_connection_that_follows_it():
    refusal = Refuse("denied", "no")
    assert await raised_from(refusal, trio.ClosedResourceError()) is refusal
