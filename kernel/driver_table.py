"""The driver of each kind of handle, and all that it may ask."""

import functools

from lockgate.kernel import drivers
from lockgate.kernel.drivers import Driver

DRIVERS: dict[type, Driver] = {}

drive = functools.partial(drivers.drive, DRIVERS)
