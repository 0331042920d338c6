"""The worker that compiles one policy. It names secrets and holds none."""

from lockgate.capabilities.compiling import Compile, Compiled, Look, Rejected, Seen
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.replies import Refused
from lockgate.workers.channel import Channel
from lockgate.workers.policy.disk import Disk
from lockgate.workers.policy.load import compiled


def preload() -> None:
    """Compiles the built-in policy against an empty disk, which builds the validators."""
    codec_of(Compile).build()
    codec_of(Seen, Refused, most_values=None).build()
    order = Compile(text=None, path=None, private=(), runtime=(), prefixes=(), sites=(), variables={})
    compiled(order, Disk(lambda request: Seen(path=request.path))).model_dump_json()
    Look.model_rebuild()


def main(channel: Channel) -> None:
    report: Compiled | Rejected
    try:
        report = compiled(channel.receive(codec_of(Compile)), Disk(lambda request: channel.ask(request, Seen)))
    except Misuse as error:
        report = Rejected(reason=str(error))
    channel.report(report)
