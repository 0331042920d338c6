"""What the person is shown while the loop runs, and the waits between attempts at a turn."""

from time import sleep

from lockgate.capabilities.relayed import Say
from lockgate.capabilities.replies import Done
from lockgate.capabilities.requests import MAX_RESULT
from lockgate.workers.agent.failures import Failure, Transient, one_line
from lockgate.workers.channel import Channel

BACKOFF = (0.25, 1.0, 2.0, 4.0)
"""Seconds before each further attempt, where the server names no time."""
MAX_WAIT = 60.0
PATIENT_BACKOFF = (*BACKOFF, 10.0, 20.0, 30.0, 60.0, 60.0, 120.0, 120.0, 180.0)
PATIENT_WAIT = 600.0
"""When nobody is there to resume the run."""
MAX_LINE = 1_000


class Progress:
    def __init__(self, channel: Channel, *, unattended: bool, patient: bool = False) -> None:
        self._channel, self._unattended, self._patient = channel, unattended, patient
        self._retries = 0
        self._shown = False

    def text(self, text: str) -> None:
        self._shown = True
        self._channel.ask(Say(text=text[:MAX_RESULT]), Done)

    def notice(self, line: str) -> None:
        self._channel.ask(Say(text=one_line(line, MAX_LINE), notice=True), Done)

    def succeeded(self) -> None:
        self._retries = 0
        self._shown = False

    def withdraw(self) -> None:
        """Text cannot be taken back off the screen, so say that it no longer counts."""
        if self._shown:
            self._shown = False
            self.notice("the unfinished reply above is discarded")

    def wait_to_retry(self, failure: Transient) -> None:
        """Returns when it is time for another attempt. Raises `Failure` if there is to be none."""
        patient = self._patient or (self._unattended and failure.busy)
        backoff, longest = (PATIENT_BACKOFF, PATIENT_WAIT) if patient else (BACKOFF, MAX_WAIT)
        if self._retries >= len(backoff):
            raise Failure(f"{failure}; gave up after {self._retries + 1} attempts")
        wait = backoff[self._retries] if failure.wait is None else failure.wait
        if wait > longest:
            raise Failure(f"{failure}; it asks for a wait of {wait:,.0f} s, so resume the session later")
        self._retries += 1
        self.withdraw()
        self.notice(f"{failure}; retrying in {wait:.3g} s")
        sleep(wait)
