"""The policy's schedules, and the session that one run of a schedule gets."""

import json

from lockgate.capabilities.schedules import Schedule
from lockgate.client.connection import LockgateError, decoded
from lockgate.client.delivery import Delivery
from lockgate.client.kernel import Kernel
from lockgate.client.session import OnEvent, Session


async def schedules_of(kernel: Kernel) -> list[Schedule]:
    """As the policy's file stands now."""
    return [decoded(json.dumps(one), Schedule) for one in (await kernel._connection.table()).schedules]


async def delivery_for(kernel: Kernel, job: str) -> Delivery:
    """To the address that the policy has now, which need not be the one that the kernel started with."""
    return Delivery.to_owner(kernel, job, (await kernel._connection.table()).own_addresses)


async def open_job(kernel: Kernel, schedule: Schedule, on_event: OnEvent | None = None) -> tuple[Session, str | None]:
    """If the schedule cannot have its session, this gives the reason, and a session that can only report it."""
    to_owner = (await delivery_for(kernel, schedule.name)).grants([]) or [] if schedule.deliver == "mail" else []
    try:
        session = await kernel.session(
            [*schedule.grants, *to_owner],
            level=schedule.level,
            folder=schedule.folder,
            job=schedule.name,
            on_event=on_event,
        )
        if schedule.route is not None:
            await session.choose_route(schedule.route)
    except LockgateError as error:
        return await kernel.session(to_owner, folder="/", job=schedule.name, on_event=on_event), str(error)
    return session, None
