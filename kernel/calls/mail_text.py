"""The gate's judgement of the words of an outgoing mail."""

from lockgate.capabilities.links import links_in
from lockgate.kernel.brokers.previews import check_mail
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.permit import Permit


async def check_mail_text(call: Call, permit: Permit, subject: str, body: str, recipients: str) -> None:
    """The gate saw only the links in the call's arguments, so a tool may add none of its own."""
    if set(links_in(f"{subject}\n{body}")) - set(links_in("\n".join(call.plan.free_texts))):
        raise call.stop("link", "The mail holds a link that was not in the call's arguments.", recipients)
    await check_mail(call, permit, body)
