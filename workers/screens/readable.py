"""The words and links of a message as its reader would meet them, whatever it is wrapped in.

The result is for matching only and is never shown, so it may repeat or garble what it cannot decode.
"""

import html
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from email.message import Message

MAX_READ = 1_000_000

_HEADER = r"([!-9;-~]{1,76}):[^\n]*+\n?(?>(?:[ \t][^\n]*+\n?)*)"
_MAIL_HEADERS = frozenset({"to", "subject", "date", "received", "message-id", "mime-version"})
_TAG = r"<(?:/?[a-zA-Z][a-zA-Z0-9]*+(?:[\s/][^<>]*+)?)>"
_BLOCK = r"(?i)</?(?:p|div|br|t[dhr]|h[1-6]|li|pre|center)\b"
_STYLE = r"(?i)<style[^<>]*+>[^<]*+"


def is_mail(text: str) -> bool:
    """Whether it begins with mail headers: From, and at least one more."""
    headers = _header_names(text)
    return "from" in headers and not headers.isdisjoint(_MAIL_HEADERS)


def readable(text: str) -> str:
    text = text[:MAX_READ]
    if is_mail(text) and re.search(r"(?i)content-transfer-encoding:|=\?[\w-]+\?[bq]\?", text):
        text = _decoded(_from_headers_on(text))
    text = re.sub(r"\\[nrt]", "\n", text).replace('\\"', '"')
    return html.unescape(re.sub(_TAG, _link_in, re.sub(_STYLE, "", text)))


def subject_and_body(text: str) -> tuple[str, str]:
    """Without the other headers that it may begin with."""
    if not is_mail(text):
        subject = re.match(r"(?i)subject:([^\n]*)", text)
        return (subject[1].strip(), text[subject.end() :]) if subject else ("", text)
    headers, *body = re.split(r"\n\r?\n", _from_headers_on(text), maxsplit=1)
    return " ".join(re.findall(r"(?im)^subject:([^\n]*)", headers)).strip(), "".join(body)


def _from_headers_on(text: str) -> str:
    """Past blank lines, and the line that opens a message in an mbox."""
    return re.sub(r"\A[\s\ufeff]*+(?:From [^\n]*+\n)?", "", text, count=1)


def _header_names(text: str) -> set[str]:
    text, header = _from_headers_on(text), re.compile(_HEADER)
    names, position = set(), 0
    while match := header.match(text, position):
        names.add(match[1].lower())
        position = match.end()
    return names


def _decoded(raw: str) -> str:
    import email
    import email.policy

    pieces = []
    for part in email.message_from_string(raw, policy=email.policy.default).walk():
        if part["subject"]:
            pieces.append(f"Subject: {part['subject']}")
        if part.get_content_maintype() == "text":
            pieces.append(_body(part))
    return "\n".join(pieces)


def _body(part: "Message") -> str:
    # Without a transfer encoding, whoever made text of the message has already applied its charset.
    if str(part["content-transfer-encoding"]).strip().lower() not in ("base64", "quoted-printable"):
        return str(part.get_payload())
    payload = part.get_payload(decode=True)
    assert isinstance(payload, bytes)
    try:
        return payload.decode(part.get_content_charset("utf-8"), "replace")
    except LookupError:
        # One message's made-up charset must not fail the listing of a whole mailbox.
        return payload.decode(errors="replace")


def _link_in(tag: re.Match[str]) -> str:
    link = re.search(r"""(?i)href=["']?([^\s"'>]+)""", tag[0])
    return f" {link[1]} " if link else "\n" if re.match(_BLOCK, tag[0]) else " "
