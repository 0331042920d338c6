import contextlib

import pytest

from tests.mail.fixtures import ANN, Home, ids_in, letter


async def test_moves_flags_and_trash_are_all_undone(each_home, open_session, configure):
    each_home.deliver(*(letter(subject=subject) for subject in "ABC"))
    each_home.deliver(folder="Receipts")
    before = each_home.messages()
    session = await open_session(each_home.policy())
    c, b, a = ids_in((await session.call("list_mail")).text)

    assert (await session.call("flag_mail", ids=[a, c], mark="read")).text == "Marked 2 messages as read."
    await session.call("move_mail", ids=[a, b], folder="receipts")
    _, moved = ids_in((await session.call("list_mail", folder="Receipts")).text)
    await session.call("trash_mail", ids=[c, moved])
    assert [each_home.subjects(name) for name in ("INBOX", "Receipts", each_home.trash)] == [[], ["B"], ["A", "C"]]

    undone = await configure(each_home.policy()).undo(session.id)
    assert {one.outcome for one in undone} == {"restored"}
    assert sorted(each_home.messages()) == sorted(before)
    assert each_home.subjects("Receipts") == each_home.subjects(each_home.trash) == []


async def test_without_move_or_uidplus_nothing_is_expunged(home, open_session, configure):
    home.deliver(letter(subject="Marked by its owner"), flags=[rb"\Deleted"])
    home.deliver(letter(subject="Junk"))
    policy = home.policy(imap=f"imap://{home.user}@127.0.0.1:{home.imap.bare_port}", ca_file=None)
    session = await open_session(policy)
    await session.call("trash_mail", ids=ids_in((await session.call("list_mail")).text))

    assert (len(home.messages()), home.subjects(), home.subjects("Trash")) == (2, [], ["Junk"])
    await configure(policy).undo(session.id)
    assert (home.subjects(), home.subjects("Trash")) == (["Junk"], [])


@pytest.mark.parametrize("dovecot_home", ["plain_dovecot"], indirect=True)
async def test_without_move_uidplus_expunges_those_messages_alone(dovecot_home, open_session, configure):
    home = dovecot_home
    assert not home.client.has_capability("MOVE")
    for folder in ("INBOX", "Archive"):
        home.deliver(letter(subject="Marked by its owner"), folder=folder, flags=[rb"\Deleted"])
    home.deliver(*(letter(subject=f"Note {number}") for number in range(11)))
    before, archived = home.messages(), home.messages("Archive")
    session = await open_session(home.policy())
    await session.call("move_mail", ids=ids_in((await session.call("list_mail", limit=3)).text), folder="archive")

    assert (home.messages(), len(home.subjects("Archive"))) == (before[:9], 3)
    await configure(home.policy()).undo(session.id)
    assert (sorted(home.messages()), home.messages("Archive")) == (sorted(before), archived)


async def test_one_missing_message_or_folder_changes_nothing(home, open_session, configure):
    home.deliver(letter(subject="A"), letter(subject="B"))
    session = await open_session(home.policy())
    b, a = ids_in((await session.call("list_mail")).text)
    await session.call("move_mail", ids=[b], folder="archive")

    assert "no longer in INBOX" in (await session.call("trash_mail", ids=[a, b])).text
    assert "There is no folder" in (await session.call("move_mail", ids=[a], folder='x" INBOX')).text
    assert (home.subjects(), home.subjects("Archive")) == (["A"], ["B"])

    home.client.select_folder("INBOX")
    home.client.delete_folder("Archive")
    assert [one.outcome for one in await configure(home.policy()).undo(session.id)] == ["kept"]


async def test_one_call_changes_two_accounts_or_neither(home, pymap, smtpd, certificate, tmp_path, open_session):
    with contextlib.closing(Home(pymap, smtpd, certificate, tmp_path / "other")) as work:
        home.deliver(letter(subject="A"))
        work.deliver(letter(subject="B"), letter(subject="Gone"))
        call = (await open_session(home.policy() + work.policy("work"))).call
        a, b, gone = sorted(ids_in((await call("list_mail")).text))
        remove(work, "INBOX", -1)

        assert "no longer in INBOX" in (await call("trash_mail", ids=[a, gone])).text and home.subjects() == ["A"]
        assert not (await call("trash_mail", ids=[a, b])).error
        assert (home.subjects("Trash"), work.subjects("Trash")) == (["A"], ["B"])


async def test_a_draft_is_saved_not_sent_and_undone(each_home, open_session, configure):
    session = await open_session(each_home.policy())
    assert not (await session.call("draft_mail", to=ANN, subject="Later", body="Soon")).error

    ((data, flags),) = each_home.messages("Drafts")
    assert f"To: {ANN}".encode() in data and rb"\Draft" in flags and each_home.post.received == []
    assert [one.outcome for one in await configure(each_home.policy()).undo(session.id)] == ["removed"]
    assert (each_home.subjects("Drafts"), each_home.subjects(each_home.trash)) == ([], ["Later"])


def remove(home, folder, position):
    """As the person would, in their own mail program."""
    home.client.select_folder(folder)
    home.client.add_flags([sorted(home.client.search())[position]], [rb"\Deleted"])
    home.client.expunge()


@pytest.mark.parametrize("force", [False, True])
async def test_undo_never_moves_the_persons_own_copy_of_a_message(each_home, open_session, configure, force):
    twin = letter(subject="Twin")
    each_home.deliver(twin)
    each_home.deliver(twin, folder="Receipts")
    session = await open_session(each_home.policy())
    await session.call("move_mail", ids=ids_in((await session.call("list_mail")).text), folder="Receipts")
    remove(each_home, "Receipts", -1)

    (undone,) = await configure(each_home.policy()).undo(session.id, force=force)
    assert (undone.outcome, each_home.subjects(), each_home.subjects("Receipts")) == ("kept", [], ["Twin"])


@pytest.mark.parametrize("position", [0, 1], ids=["older", "newer"])
async def test_undo_never_unflags_the_persons_own_copy_of_a_message(each_home, open_session, configure, position):
    twin = letter(subject="Twin")
    for one in range(2):
        each_home.deliver(twin, flags=[rb"\Flagged"] if one == position else [])
    session = await open_session(each_home.policy())
    await session.call("flag_mail", ids=ids_in((await session.call("list_mail")).text), mark="flagged")
    remove(each_home, "INBOX", 1 - position)

    (undone,) = await configure(each_home.policy()).undo(session.id)
    assert (undone.outcome, [flags for _, flags in each_home.messages()]) == ("kept", [{rb"\Flagged"}])


async def test_two_copies_that_were_flagged_and_moved_both_come_back_as_they_were(each_home, open_session, configure):
    each_home.deliver(*[letter(subject="Twin")] * 2)
    before, session = each_home.messages(), await open_session(each_home.policy())
    ids = ids_in((await session.call("list_mail")).text)
    await session.call("flag_mail", ids=ids, mark="flagged")
    await session.call("trash_mail", ids=ids)

    await configure(each_home.policy()).undo(session.id)
    assert each_home.messages() == before


async def test_a_message_is_found_in_a_folder_that_was_renumbered(each_home, open_session, configure):
    each_home.deliver(letter(subject="Moved"))
    each_home.deliver(letter(), letter(), folder="Receipts")
    session = await open_session(each_home.policy())
    await session.call("move_mail", ids=ids_in((await session.call("list_mail")).text), folder="Receipts")
    moved, _ = each_home.messages("Receipts")[-1]
    each_home.client.select_folder("INBOX")
    each_home.client.rename_folder("Receipts", "Old")
    each_home.deliver(moved, folder="Receipts")

    (undone,) = await configure(each_home.policy()).undo(session.id)
    assert (undone.outcome, each_home.subjects()) == ("restored", ["Moved"])


async def test_undo_keeps_the_flags_and_deleted_mail_that_are_the_persons(each_home, open_session, configure):
    each_home.deliver(letter(subject="Moved"))
    session = await open_session(each_home.policy())
    await session.call("trash_mail", ids=ids_in((await session.call("list_mail")).text))
    each_home.client.select_folder(each_home.trash)
    each_home.client.add_flags(each_home.client.search(), [rb"\Flagged"])
    each_home.deliver(letter(subject="Marked"), folder=each_home.trash, flags=[rb"\Deleted"])

    await configure(each_home.policy()).undo(session.id, force=True)
    assert [flags for _, flags in each_home.messages()] == [{rb"\Flagged"}]
    assert [flags for _, flags in each_home.messages(each_home.trash)] == [{rb"\Deleted"}]


async def test_a_draft_that_the_person_has_edited_is_kept_and_force_only_trashes_it(each_home, open_session, configure):
    session = await open_session(each_home.policy())
    await session.call("draft_mail", to=ANN, subject="Later", body="Soon")
    ((data, _),) = each_home.messages("Drafts")
    each_home.deliver(edited := data.replace(b"Soon", b"Mine"), folder="Drafts")
    remove(each_home, "Drafts", 0)

    (undone,) = await configure(each_home.policy()).undo(session.id)
    assert (undone.outcome, [data for data, _ in each_home.messages("Drafts")]) == ("kept", [edited])
    assert "--force moves it to the trash" in undone.reason
    await configure(each_home.policy()).undo(session.id, force=True)
    assert (each_home.messages("Drafts"), [data for data, _ in each_home.messages(each_home.trash)]) == ([], [edited])


async def test_a_draft_is_undone_after_a_move_and_an_edited_copy_of_it_stays(each_home, open_session, configure):
    session = await open_session(each_home.policy())
    await session.call("draft_mail", to=ANN, subject="Later", body="Soon")
    ((data, _),) = each_home.messages("Drafts")
    ids = ids_in((await session.call("list_mail", folder="drafts")).text)
    assert not (await session.call("move_mail", ids=ids, folder="inbox")).error
    each_home.deliver(edited := data.replace(b"Soon", b"Mine"), folder="Drafts")

    await configure(each_home.policy()).undo(session.id)
    assert [one for name in ("Drafts", each_home.trash) for one, _ in each_home.messages(name)] == [edited, data]
