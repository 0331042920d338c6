"""A run as a person follows it: a line for each call, and at the end what was stopped.

What the gate stopped is reported from the kernel's own account, whatever the model says of it.
"""

from lockgate.capabilities.events import (
    SLIPS,
    Ask,
    Decision,
    Event,
    Notice,
    Outcome,
    Plan,
    Result,
    Rose,
    SetAside,
    Text,
    Turn,
    Withdrawn,
)
from lockgate.capabilities.place_names import plainly
from lockgate.cli.options import Places
from lockgate.cli.results import TO_DO_MARKS, show_output, show_to_do
from lockgate.cli.screen import Screen, Tone
from lockgate.cli.speech import speech_for
from lockgate.cli.waiting import WAITING
from lockgate.wording import action_words, attempts, cut, label_words, set_aside_words, step_words, usage_words

TONES: dict[str, Tone] = {"allow": "green", "ask": "yellow", "held": "yellow", "deny": "red"}

_LONGEST = 300


class Progress:
    def __init__(self, output: Screen, screen: Screen, *, attended: bool) -> None:
        self._screen = screen
        self._speech = speech_for(output, screen)
        self._attended = attended
        self._route: Turn | None = None
        self._label = ""
        self._calls: dict[str, Decision] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ask | Outcome):
            WAITING.show(None)
        match event:
            case Text():
                self._speech.add(event.text)
            case Turn():
                self._turn(event)
            case Plan():
                for words in [*map(step_words, event.steps)] or ["send nothing, and change only files"]:
                    self._entry("plan", words)
            case Decision():
                self._decision(event)
            case Result():
                self._result(event)
            case Rose():
                self._rose(event)
            case Notice() if self._screen.terminal and event.text[:4] in TO_DO_MARKS:
                self._speech.pause()
                show_to_do(self._screen, event.text)
            case Notice():
                self._entry("note", event.text)
            case SetAside():
                words = set_aside_words(event.paths, event.count, event.reason)
                self._entry("aside", f"{words} `lockgate restore {event.id}` brings it back.", "yellow")
            case Ask():
                self._speech.discard()
            case Withdrawn():
                self._entry("note", "that prompt was answered somewhere else")
            case Outcome():
                self._calls.clear()
                self._speech.finish(event.answer)

    def _turn(self, turn: Turn) -> None:
        self._speech.discard()
        WAITING.show("for the model")
        if turn != self._route:
            self._route = turn
            self._entry("route", f"{turn.route} ({turn.model})")

    def _decision(self, decision: Decision) -> None:
        self._speech.discard()
        if self._calls.get(decision.call) != decision:
            self._calls[decision.call] = decision
            self._verdict(decision, action_words(decision))
        self._await_calls()

    def _result(self, result: Result) -> None:
        decision = self._calls.pop(result.call, None)
        call = action_words(decision) if decision else result.tool
        if decision is None or decision.verdict != result.verdict:
            self._verdict(result, call)
        if result.tool == "shell" and not result.error and self._route is not None and self._screen.terminal:
            self._speech.pause()
            show_output(self._screen, result.text)
        if result.verdict == "allow" and result.error:
            failure = result.text.strip().removeprefix("Error: ")
            self._entry("error", f"{call}: {cut(failure, _LONGEST)}", "red")
        self._await_calls()

    def _await_calls(self) -> None:
        running = dict.fromkeys(one.tool for one in self._calls.values() if one.verdict == "allow")
        WAITING.show(f"for {', '.join(running) or 'the kernel'}")

    def _verdict(self, ruled: Decision | Result, call: str) -> None:
        if ruled.rule == "try-errand":
            self._entry("note", f"not run, since an errand may do it without asking you: {call}")
            return
        if ruled.rule in SLIPS:
            self._entry("error", f"{call}: {cut(ruled.reason, _LONGEST)}", "red")
            return
        word = "held" if ruled.verdict == "ask" and not self._attended else ruled.verdict
        if word in ("held", "deny"):
            self._entry(word, f"{call} (call {ruled.call})", TONES[word])
            self._entry("", ruled.reason, TONES[word])
        else:
            # A prompt gives its own reason.
            self._entry(word, f"{call} (by the judge)" if ruled.rule == "judge" else call, TONES[word])

    def _rose(self, rose: Rose) -> None:
        words = label_words(rose.label)
        if words != self._label:
            self._label = words
            self._entry("label", f"{words}, from {cut(plainly(rose.source), _LONGEST)}", "cyan")

    def _entry(self, heading: str, text: str, tone: Tone = "quiet") -> None:
        self._speech.pause()
        self._screen.entry(heading, text, tone)


def show_ending(screen: Screen, outcome: Outcome, places: Places) -> None:
    if screen.terminal and outcome.answer:
        screen.say()
    show_stopped(screen, outcome, places)
    summary = f"{outcome.session} {outcome.status}: {usage_words(outcome.usage)}"
    screen.entry("session", summary, body="quiet")
    if outcome.status == "interrupted":
        screen.command("resume", places.command("run", "--resume", outcome.session))


def show_stopped(screen: Screen, outcome: Outcome, places: Places) -> None:
    for decision in attempts(outcome):
        how = "denied" if decision.verdict == "deny" else "held"
        screen.entry("stopped", f"{action_words(decision)} ({how})", TONES[decision.verdict])
        screen.command("why", places.command("explain", decision.call))
    for item in outcome.set_aside:
        places.show_set_aside(screen, item)
    for held in outcome.held:
        show_answers(screen, held, places)


def show_answers(screen: Screen, held: str, places: Places) -> None:
    screen.command("review", places.command("approvals", "show", held), "yellow")
    screen.command("approve", places.command("approvals", "approve", held), "yellow")
