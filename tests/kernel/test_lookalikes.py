"""Names that only look the same, through the real kernel and gate."""

import os

import pytest

REAL, TYPED = "Notes at 9.15\u202fAM.txt", "Notes at 9.15 AM.txt"


@pytest.mark.parametrize(
    ("real", "typed"),
    [
        (REAL, TYPED),
        ("Bu\u0308ro/Ann\u2019s \u2013 \ufb01nal\u2026", "B\xfcro/Ann's - final..."),
        ("\u200e\ud55c\xa0 \uff081\uff09 ", "\u1112\u1161\u11ab (1)"),
    ],
)
async def test_the_one_match_is_read_and_written(call, folder, real, typed):
    (folder / real).parent.mkdir(exist_ok=True)
    (folder / real).write_text("one")
    before = sorted(folder.rglob("*"))
    assert (await call("read_file", path=typed)).text == "one"
    await call("write_file", path=typed, content="two")
    assert ((folder / real).read_text(), sorted(folder.rglob("*"))) == ("two", before)


async def test_a_folder_is_matched_for_a_listing_and_a_new_file(call, folder):
    (folder / "Bu\u0308ro").mkdir()
    await call("write_file", path="B\xfcro/new/a.txt", content="a")
    assert os.listdir(folder) == ["Bu\u0308ro"]
    assert "new/a.txt" in (await call("list_files", path="B\xfcro")).text


async def test_names_that_look_different_are_left_alone(call, folder):
    others = ["x\xb2.txt", "x-2.txt", "X2.txt", "x 2.txt", "x2\U000e0041.txt", os.fsdecode(b"x2\xff.txt")]
    for name in others:
        (folder / name).write_text("old")
    await call("write_file", path="x2.txt", content="new")
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(others, "old") | {
        "x2.txt": "new"
    }


async def test_an_exact_name_wins_and_several_matches_are_refused(call, folder):
    for name in REAL, TYPED.replace(" ", "\xa0"):
        (folder / name).write_text(name)
    assert (await call("read_file", path=REAL)).text == REAL
    assert "several names look like that one" in (await call("write_file", path=TYPED, content="x")).text
    assert len(os.listdir(folder)) == 2


async def test_the_decision_is_about_the_real_file(configure, folder):
    (folder / REAL).write_text("old")
    result = await (await configure('working_folder = "ask"').session(folder=folder)).call(
        "write_file", path=TYPED, content="new"
    )
    assert result.verdict == "ask" and f"would write {folder / REAL}" in result.reason


async def test_a_grant_of_one_file_serves_its_lookalike(open_session, folder):
    (folder / REAL).write_text("one")
    assert (await (await open_session(grants=[f"read:{folder / REAL}"])).call("read_file", path=TYPED)).text == "one"


@pytest.mark.parametrize("typed", ["my key.pem", "a b.txt", "hr/a b.txt", "outside link", "../a b.txt"])
async def test_what_is_hidden_or_labelled_higher_answers_as_if_it_were_not_there(open_session, folder, typed):
    (folder / "hr").mkdir()
    policy = "".join(
        f'[files.{key}]\npath = "{folder / name}"\nlabel.level = "confidential"\n'
        for key, name in {"hr": "hr", "one": "a\xa0b.txt"}.items()
    )

    async def answer():
        result = await (await open_session(policy, [f"read:{folder}"])).call("read_file", path=typed)
        return result.verdict, result.text, result.label.level

    absent = await answer()
    (folder.parent / "outside").write_text("secret")
    real = folder / typed.replace(" ", "\xa0")
    real.symlink_to(folder.parent / "outside") if "link" in typed else real.write_text("secret")
    assert await answer() == absent


async def test_a_sensitive_file_is_matched_once_the_session_is_at_its_level(open_session, folder, model):
    (folder / "hr").mkdir()
    (folder / "hr" / REAL).write_text("one")
    policy = f'[files.hr]\npath = "{folder}/hr"\nlabel.level = "confidential"\n'
    session = await open_session(policy + model([]).route(clearance="confidential"), [f"read:{folder}"])
    assert (await session.call("list_files", path="hr")).label.level == "confidential"
    assert (await session.call("read_file", path=f"hr/{TYPED}")).text == "one"
