"""The model broker. The kernel picks the route, allow-lists the body, adds the key and meters tokens."""

import os
import re

from lockgate.capabilities import replies
from lockgate.capabilities.control import Turn, Usage
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.policy import Route
from lockgate.capabilities.reach import no_route
from lockgate.capabilities.requests import AskModel, ChooseRoute
from lockgate.capabilities.stored.record import label_facts, new_id
from lockgate.kernel.brokers.http import Body, Http
from lockgate.kernel.brokers.model_body import checked_body
from lockgate.kernel.brokers.model_usage import Meter
from lockgate.kernel.context import Context
from lockgate.kernel.jobs import Job
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sources import Source

MAX_RESPONSE = 64 * 1024 * 1024


class ModelJob(Job):
    """A worker that may talk to a model."""

    def route(self) -> Route:
        """The person's choice if it is cleared for the session's label at this moment, or else the first that is."""
        table, chosen = self.context.grant().table, self.context.session.record.route
        if (route := table.route_for(self.context.label.level, chosen)) is None:
            raise Refuse("denied", no_route(self.context.label))
        return route

    async def before_turn(self, route: Route) -> None:
        if self.context.parent is None:
            await self.context.front.emit(Turn(route=route.name, model=route.model))


class JudgeJob(ModelJob):
    """A judge or a planner, on the route that the policy names for it, if any."""

    def __init__(self, context: Context, name: str | None) -> None:
        super().__init__(context)
        self.name = name

    def route(self) -> Route:
        table, level = self.context.grant().table, self.context.label.level
        if (named := next((route for route in table.routes if route.name == self.name), None)) is None:
            return super().route()
        if table.levels.above(level, named.clearance):
            raise Refuse("denied", f"its route, {named.name}, is not cleared for {level}")
        return named

    async def before_turn(self, route: Route) -> None:
        """The judge's turns are not the agent's, and are not shown."""


class TrialJob(JudgeJob):
    """For doctor, whose session has read nothing."""

    def route(self) -> Route:
        return next(route for route in self.context.table.routes if route.name == self.name)


async def choose_route(job: ModelJob, request: ChooseRoute) -> replies.Route:
    route = job.route()
    return replies.Route(
        name=route.name,
        api=route.api,
        model=route.model,
        max_tokens=route.max_tokens,
        context=route.context,
        options=route.options,
        self_hosted=route.key is None or route.url.scheme == "http",
    )


async def ask_model(job: ModelJob, request: AskModel) -> replies.Response:
    data, route = job.unstage(request.data), job.route()
    job.check_room()
    _check_budget(job)
    http = job.context.kernel.http
    if route.name == request.route:
        await prepare_route(http, route, job.context.grant().table.folder)
        await job.before_turn(route)
    # From this check to the intent nothing awaits, and the body was fixed before either.
    if route.name != request.route or job.route() != route:
        raise Refuse("rerouted", "the session's label now calls for another route")
    try:
        data = checked_body(route.api, data, model=route.model, max_tokens=route.max_tokens, options=route.options)
    except ValueError as error:
        raise Refuse("denied", f"the request to the model was refused: {error}") from None
    response = await send_to_model(job, route, data, {})
    if "shell" in (grant := job.context.last_grant()).uses:  # They start while the model writes its answer.
        job.context.kernel.keepers.warm(grant.table.sandbox)
    return response


async def send_to_model(job: Job, route: Route, data: bytes, headers: dict[str, str]) -> replies.Response:
    """The body has been checked."""
    kernel = job.context.kernel
    permit = Permit.by_clearance(route, job.context.grant(), job.context.label, route.clearance)
    turn, headers = _Turn(job, route, len(data)), headers | _headers_from_environment(route, kernel.secrets)
    try:
        body = await kernel.http.request(permit, "POST", route.url, headers, data)
    except BaseException:
        turn.finish(None)
        raise
    return body.head(job.add(turn.source(body)), str(route.url))


def _headers_from_environment(route: Route, secrets: Secrets) -> dict[str, str]:
    headers: dict[str, str] = {}
    for variable, header in route.header_variables.items():
        for line in os.environ.get(variable, "").splitlines():
            name, _, value = (f"{header}:{line}" if header else line).partition(":")
            headers |= {name.strip().lower(): value.strip()} if value.strip() else {}
            if re.search("auth|key|secret|token", name, re.IGNORECASE):
                secrets.strike_also(value.strip().rpartition(" ")[2])
    return headers


async def prepare_route(http: Http, route: Route, folder: str) -> None:
    await http.prepare(route.endpoint, folder, f"the model route {route.name} has no key")


def _check_budget(job: ModelJob) -> None:
    limits, usage = job.context.table.limits, job.context.spending.usage
    if usage.turns >= limits.turns or job.context.spending.attempts >= 5 * limits.turns + 10:
        raise Refuse("budget", f"the run has used its {limits.turns} turns; resume it, or raise `turns` in [limits]")
    if usage.input_tokens + usage.output_tokens >= limits.tokens:
        raise Refuse(
            "budget",
            f"the run has used its {limits.tokens:,} tokens; resume it, or raise `tokens` in [limits]",
        )


class _Turn:
    """One request to a model, from its intent to its outcome."""

    def __init__(self, job: Job, route: Route, size: int) -> None:
        self._job, self._id, self._meter, self._received = job, new_id(), Meter(route.api, size), 0
        session = job.context.session
        job.context.spending.attempts += 1
        label = label_facts(job.context.label, job.context.table)
        with session.change():
            session.write("model", {"call": self._id, "route": route.name, "label": label})
            session.begin(self._id)

    def source(self, body: Body) -> Source:
        async def read() -> tuple[bytes, bool]:
            data, last = await body.read()
            self._received += len(data)
            if self._received > MAX_RESPONSE:
                raise Refuse("failed", f"the model's response is over {MAX_RESPONSE:,} bytes")
            if body.headers.get("content-type", "").startswith("application/json"):  # as one event, not a stream
                self._meter.feed(b"data:" * (self._received == len(data)) + b"".join(data.splitlines()) + b"\n" * last)
            else:
                self._meter.feed(data)
            return data, last

        async def close() -> None:
            try:
                self.finish(body.status)
            finally:
                await body.close()

        return Source(read, close)

    def finish(self, status: int | None) -> None:
        job, meter, spending = self._job, self._meter, self._job.context.spending
        if status != 200:
            job.context.session.finish(self._id, "failed", {"http": status})
            return
        spending.usage = Usage(
            turns=spending.usage.turns + 1,
            input_tokens=spending.usage.input_tokens + meter.input_tokens,
            cached_tokens=spending.usage.cached_tokens + meter.cached_tokens,
            output_tokens=spending.usage.output_tokens + meter.output_tokens,
        )
        session, tokens = job.context.session, meter.input_tokens + meter.output_tokens
        with session.change():
            session.finish(self._id, "ok", {"tokens": tokens, "cached": meter.cached_tokens})
            session.tally(tokens=tokens)
