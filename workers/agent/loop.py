"""The agent loop: ask the model, run its calls, and go round until it answers.

It holds no authority. The kernel picks each turn's route, decides each call and ends the run when a
budget is spent. A call is run only from a turn that ended whole, and is never run twice.
"""

from collections.abc import Callable

from lockgate.capabilities.relayed import Answered, Converse
from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import MAX_RESULT, ChooseRoute, Failed
from lockgate.workers.agent import prompts, summary, todo
from lockgate.workers.agent.apis import Models
from lockgate.workers.agent.calls import cut_short, run_calls, with_sound_ids
from lockgate.workers.agent.entries import Call, Note, Outcomes, Result, Task, Text, Turn
from lockgate.workers.agent.exchange import Completion, Prompt
from lockgate.workers.agent.failures import Failure, TooLong, Transient, named, one_line
from lockgate.workers.agent.progress import MAX_LINE, Progress
from lockgate.workers.agent.transcript import Transcript
from lockgate.workers.channel import Channel, Refusal

MAX_UNFINISHED = 4
"""Turns in a row that end with neither an answer nor calls to run."""


def converse(channel: Channel, order: Converse) -> Answered | Failed:
    try:
        transcript = Transcript.recall(channel)
        if order.compact:
            _Loop(channel, order, transcript).compact()
            return Answered(answer="")
        _take_up(transcript, order)
        return Answered(answer=_Loop(channel, order, transcript).run()[:MAX_RESULT])
    except (Failure, Refusal) as error:
        return Failed(reason=one_line(str(error), MAX_LINE))


def _take_up(transcript: Transcript, order: Converse) -> None:
    """Settle what an interrupted run left open, and add the person's message."""
    if calls := transcript.unanswered():
        unknown = (Result(call=call.id, text=prompts.OUTCOME_UNKNOWN, error=True) for call in calls)
        transcript.append(Outcomes(results=tuple(unknown)))
    if order.news:
        transcript.append(Note(text=order.news if order.task.strip() else f"{order.news}\n\n{prompts.CARRY_ON}"))
    if order.task.strip() or order.attachment or order.images:
        transcript.append(Task(text=order.task, attachment=order.attachment or None, images=order.images))
    elif not transcript.entries:
        raise Failure("there is no task, and nothing to carry on with")
    elif isinstance(transcript.entries[-1], Turn):
        transcript.append(Note(text=prompts.CARRY_ON))


class _Loop:
    def __init__(self, channel: Channel, order: Converse, transcript: Transcript) -> None:
        self._channel = channel
        self._transcript = transcript
        self._system = prompts.system_prompt(order.briefing)
        self._keeps_list = order.todo and all(tool.name != todo.NAME for tool in order.tools)
        self._tools = (*order.tools, todo.spec()) if self._keeps_list else order.tools
        self._progress = Progress(channel, unattended=order.unattended, patient=order.job)
        self._cut_short = cut_short(transcript.entries, order.tools) if order.job else []
        self._models = Models(channel, self._progress.notice)
        self._unfinished: list[str] = []
        """What each of the unfinished turns in a row has added to the answer."""

    def run(self) -> str:
        return self._repeat(self._step)

    def compact(self) -> None:
        def step() -> str:
            summary.compact(self._models, self._channel.ask(ChooseRoute(), Route), self._transcript, self._progress)
            return ""

        self._repeat(step)

    def _repeat(self, step: Callable[[], str | None]) -> str:
        while True:
            try:
                if (answer := step()) is not None:
                    return answer
                self._progress.succeeded()
            except Transient as failure:
                self._progress.wait_to_retry(failure)
            except Refusal as refusal:
                if refusal.cause != "rerouted":
                    raise
                self._progress.wait_to_retry(Transient(str(refusal), wait=0))

    def _step(self) -> str | None:
        route = self._channel.ask(ChooseRoute(), Route)
        prompt = Prompt(self._system, self._transcript.entries, route.max_tokens, self._tools, cache=True)
        if not summary.is_due(route, prompt):
            try:
                completion = self._models.ask(route, prompt, self._progress.text)
            except TooLong:
                self._progress.withdraw()
            else:
                return self._act_on(completion, route, prompt.origin(route))
        summary.summarise(self._models, route, self._transcript, self._progress)
        return None

    def _act_on(self, completion: Completion, route: Route, origin: str) -> str | None:
        blocks = with_sound_ids(completion.blocks, self._transcript.call_ids)
        turn = Turn(blocks=blocks, origin=origin, tokens=completion.tokens)
        if turn.calls and completion.stop == "calls":
            self._transcript.append(turn)
            self._unfinished.clear()
            show_list = self._progress.notice if self._keeps_list else None
            run_calls(self._channel, self._transcript, turn.calls, show_list, self._cut_short)
            return None
        if turn.text.strip() and not turn.calls and completion.stop in ("end", "calls"):
            self._transcript.append(turn)
            return "".join(self._unfinished) + turn.text
        self._ask_for_the_rest(completion, route, origin)
        return None

    def _ask_for_the_rest(self, completion: Completion, route: Route, origin: str) -> None:
        """Only an unfinished turn's text is kept: its calls and its thinking may be partial."""
        had_calls = any(isinstance(block, Call) for block in completion.blocks)
        if completion.text.strip():
            self._transcript.append(Turn(blocks=(Text(text=completion.text),), origin=origin))
        self._unfinished.append("" if had_calls else completion.text)
        problem, note = prompts.unfinished(completion.stop, had_calls=had_calls)
        if len(self._unfinished) == MAX_UNFINISHED:
            raise Failure(f"{named(route)} left {MAX_UNFINISHED} turns in a row unfinished: it {problem}")
        self._progress.notice(f"{named(route)} {problem}; asking it to go on")
        self._transcript.append(Note(text=note))
