"""What is made of each kind of content in a server's result."""

import base64
import json

import pytest
from mcp import types

from lockgate.capabilities.mcp import CallMcp
from lockgate.workers.mcp.contents import report_of

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def text(words, level=None):
    return {"type": "text", "text": words} | ({"_meta": {"governance": {"classification": level}}} if level else {})


def image(data, kind="image/png"):
    return {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": kind}


def items(*blocks, structured=None):
    result = types.CallToolResult.model_validate({"content": blocks, "structuredContent": structured})
    return report_of(result, CallMcp(tool="t", arguments={}, drop_security_messages="any")).items


def test_structured_content_is_shown_beside_text_with_its_classification():
    found = items(text("Found 1.", "confidential"), structured={"rows": ["Heron"]})
    assert [(one.text, one.level) for one in found] == [
        ("Found 1.", "confidential"),
        ('{"rows": ["Heron"]}', "confidential"),
    ]


@pytest.mark.parametrize(
    ("blocks", "structured"),
    [
        ([text(json.dumps({"b": 1, "a": 2}, indent=2))], {"a": 2, "b": 1}),
        ([text("hello")], {"result": "hello"}),
        ([text("1"), text("2")], {"result": [1, 2]}),
        ([image(PNG)], {"content": [image(PNG)]}),
    ],
)
def test_structured_content_that_only_repeats_is_not_shown_twice(blocks, structured):
    assert len(items(*blocks, structured=structured)) == len(blocks)


@pytest.mark.parametrize(
    "blocks", [[text("a", "public"), text("b", "confidential")], [text("Your verification code is 481516")]]
)
def test_structured_content_does_not_show_what_a_block_may_not(blocks):
    assert "481516" not in repr(items(*blocks, structured={"value": "481516"}))


def test_an_image_goes_by_its_bytes_and_a_bad_one_costs_only_itself():
    blob = {"type": "resource", "resource": {"uri": "a:b", "mimeType": "image/png", "blob": image(PNG)["data"]}}
    found = items(image(PNG, "image/jpeg"), blob, image(b"<svg/>"), image(PNG + bytes(4_000_000)), text("Done"))
    assert [[(one.media_type, one.data) for one in item.images] for item in found[:2]] == [[("image/png", PNG)]] * 2
    assert all("not shown" in one.text and not one.images for one in found[2:4]) and found[4].text == "Done"
    assert [len(one.images) for one in items(*[image(PNG)] * 21)] == [1] * 20 + [0]
