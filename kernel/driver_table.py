"""The driver of each kind of handle, and all that it may ask."""

from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.requests import Drive
from lockgate.capabilities.scopes import CalendarScope, MailScope
from lockgate.kernel import drivers
from lockgate.kernel.call import Call
from lockgate.kernel.drivers import Driver
from lockgate.kernel.requests import calendars, imap

DRIVERS: dict[type, Driver] = {CalendarScope: calendars.DRIVER, MailScope: imap.driver("tools")}


async def drive(call: Call, request: Drive) -> Chunk:
    return await drivers.drive(DRIVERS, call, request)
