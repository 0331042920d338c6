"""Doctor's one request to a route: can its model be reached, does it call tools, and does it read a whole prompt?"""

from lockgate.capabilities.relayed import Judged
from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import ChooseRoute, Failed
from lockgate.capabilities.specs import ToolSpec
from lockgate.workers.agent.apis import Models
from lockgate.workers.agent.entries import Call, Task
from lockgate.workers.agent.exchange import Prompt
from lockgate.workers.agent.failures import Failure, one_line
from lockgate.workers.agent.progress import MAX_LINE
from lockgate.workers.channel import Channel, Refusal

MAX_TOKENS = 2_048
PADDING_WORDS = 5_400
"""Enough to show that a server of the person's own keeps only 4,096 tokens, as Ollama does by default."""


def try_route(channel: Channel) -> Judged | Failed:
    weather = ToolSpec(
        name="get_weather",
        description="Get the weather in a city.",
        parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    )
    try:
        route = channel.ask(ChooseRoute(), Route)
        padded = route.self_hosted and route.context > 2 * PADDING_WORDS
        system = "Ignore this filler:" + " and so on" * (PADDING_WORDS // 3) if padded else ""
        task = Task(text="What is the weather in Paris? Use the get_weather tool.")
        completion = Models(channel).ask(route, Prompt(system, [task], min(MAX_TOKENS, route.max_tokens), [weather]))
    except (Failure, Refusal) as error:
        return Failed(reason=one_line(str(error), MAX_LINE))
    return Judged(yes=any(isinstance(block, Call) and block.tool == weather.name for block in completion.blocks))
