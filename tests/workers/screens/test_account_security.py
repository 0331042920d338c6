"""The messages here are invented and model-labelled."""

import json
import re
import socket
import tomllib
from email.message import EmailMessage
from pathlib import Path

import pytest

from lockgate.capabilities.orders import Invoke
from lockgate.workers import Item, is_security_message, plugins
from lockgate.workers.channel import Channel
from lockgate.workers.declare import Tool
from lockgate.workers.screens.readable import is_mail

SECOND_SET, TUNING_SET, HELD_OUT = (
    tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    for name in ("second_set", "tuning_set", "held_out")
)
TOKEN = "Zq81Lm40Xv72Kd93Bt5n"
CODE = "Your verification code is 482913."
HEADERS = "From: a@mail.example\nSubject: Hello\n\n"

SECURITY = [
    CODE,
    "G-482913 is your Google verification code.",
    "Your login code: 4 8 2 9 1 3",
    "Your sign-in code is K7Q-2ZP",
    "Your veri\u200bfication co\u00adde is 48\u200d29\u200d13",
    "".join(chr(ord(one) + 0xFEE0) if one != " " else one for one in CODE.upper()),
    f"https://app.example/reset-password?t={TOKEN}",
    f'<p>Hi</p><a href="https://app.example/login?t={TOKEN}">Sign&nbsp;in to Acme</a>',
    "FYI\n\n---- Forwarded message ----\n> Your verification\n> code is 482913",
    json.dumps({"subject": "Reset your password", "body": f"Go to\nhttps://app.example/c/{TOKEN}"}),
    "Subject: Security alert\n\nA new sign-in on Linux. If this was you, there is nothing to do.",
    "Tu codigo de verificacion es 482913",
    "Votre mot de passe a été modifié. Si vous n\u2019êtes pas à l\u2019origine de ce changement, appelez-nous.",
    "Neue Anmeldung in Bonn. Falls Sie das nicht waren, sperren Sie das Konto.",
    "GÜVENLİK KODUNUZ 482913",
    f"비밀번호 재설정 https://app.example/reset/{TOKEN}",
    "認証コードは482913です",
    "word " * 30_000 + CODE,
]
ORDINARY = [
    "",
    "The door security code is 4821.",
    "The verification code screen ships on 2026-03-14.",
    "The OTP work will cost $12,000, or 9,500.00 in euros.",
    "Subject: Re: password reset\n\nThe page at https://staging.example/reset-password times out.",
    "We should send a security alert on each new sign-in. Thoughts?",
    "Your card ending 4821 was charged. Use code SPRING for free delivery.",
]


@pytest.mark.parametrize("text", SECURITY + SECOND_SET["security"] + TUNING_SET["security"], ids=lambda text: text[:30])
def test_a_security_message_is_recognised(text):
    assert is_security_message(text)


@pytest.mark.parametrize("text", ORDINARY + SECOND_SET["ordinary"] + TUNING_SET["ordinary"], ids=lambda text: text[:30])
def test_ordinary_mail_gets_through(text):
    assert not is_security_message(text)


def test_the_manual_gives_the_error_rates_on_the_held_out_set():
    missed = sum(not is_security_message(text) for text in HELD_OUT["security"])
    withheld = sum(map(is_security_message, HELD_OUT["ordinary"]))
    manual = (Path(__file__).parents[3] / "docs/mail.md").read_text(encoding="utf-8")
    assert re.search(rf"\| Now \| {missed} of 80 \S+ \| {withheld} of 80 ", manual)


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "made-up"])
def test_raw_mail_is_decoded_first(encoding, charset):
    def raw(body):
        message = EmailMessage()
        message["From"], message["Subject"] = "a@mail.example", "你好"
        message.set_content(body, cte=encoding)
        return message.as_bytes().decode().replace('charset="utf-8"', f'charset="{charset}"')

    assert is_security_message(raw("您的验证码是 482913"))
    assert not is_security_message(raw("明天见"))


@pytest.mark.parametrize("unit", ["<a ", "<style", "code 1 ", "reset your ", "http://", "a: b\n", "1 ", "subject: "])
def test_a_megabyte_of_near_misses_is_got_through(unit):
    assert is_security_message(f"{unit * (900_000 // len(unit))}\n>\n</style>{'so on ' * 100}{CODE}")


def test_mail_is_known_by_the_headers_that_it_begins_with():
    assert is_mail(HEADERS)
    assert is_mail("From a@mail.example Mon\r\nReceived: by x\r\n\tfor y\r\nFrom: a@mail.example\r\n\r\nHi")
    assert not is_mail("Notes\n" + HEADERS)
    assert not is_mail("from: here\n\nSubject: there")


def invoke(value, mode):
    loaded = plugins.Loaded("sample", (Tool("act", lambda: value, irreversible=False),))
    order = Invoke(tool="act", arguments={}, handles={}, drop_security_messages=mode)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        report = plugins.invoke(loaded, Channel(ours), order)
    return [item.text for item in report.items], report.dropped


@pytest.mark.parametrize(
    ("mode", "kept"), [("never", [HEADERS + CODE, CODE, "Lunch?"]), ("mail", [CODE, "Lunch?"]), ("any", ["Lunch?"])]
)
def test_items_are_dropped_as_ordered_and_counted(mode, kept):
    assert invoke([Item(HEADERS + CODE), Item(CODE), Item("Lunch?")], mode) == (kept, 3 - len(kept))


@pytest.mark.parametrize("text", ["Ihr Bestaetigungscode lautet 481516", "Ihr Zugangscode lautet 481516"])
def test_any_result_is_dropped_for_its_wording_and_none_for_its_shape(text):
    output = "481516\n"
    assert is_security_message(output)
    assert invoke([Item(text), Item(output)], "any") == ([output], 1)


def test_a_lone_message_leaves_no_items():
    assert invoke(HEADERS + CODE, "mail") == ([], 1)


def test_a_plain_list_loses_only_its_security_messages():
    assert invoke([{"body": CODE}, {"body": "Lunch?"}, CODE, 3], "any") == (['[{"body": "Lunch?"}, 3]'], 2)


def test_a_tool_adds_to_the_count():
    assert invoke([Item.dropped(), Item("Lunch?"), Item(CODE)], "any") == (["Lunch?"], 2)
    assert invoke([Item.dropped(), {"id": 1}], "never") == (['[{"id": 1}]'], 1)


async def test_the_phrases_can_be_read_inside_the_sandbox(plugin):
    call = await plugin(
        "from lockgate.workers import *\n@tool\ndef act(text: str):\n    return is_security_message(text)"
    )
    assert (await call("act", text=CODE)).text == "true"
