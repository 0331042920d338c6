import datetime
import re

import pytest

from lockgate.workers.drivers.imap import reading
from lockgate.workers.drivers.imap.criteria import Search
from lockgate.workers.drivers.imap.folders import PIECE
from lockgate.workers.mail_requests import PREVIEW, Criteria, SearchMail
from tests.mail.fixtures import ANN, BOB, ME, ids_in, letter
from tests.mail.servers import PASSWORD, AsciiOnly


def pdf_saying(text):
    stream = f"BT /F1 12 Tf 20 20 Td ({text}) Tj ET"
    return (
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        "3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 50]/Contents 4 0 R/Resources"
        "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n"
        f"4 0 obj <</Length {len(stream)}>> stream\n{stream}\nendstream endobj\n"
        "trailer <</Root 1 0 R>>\nstartxref\n0\n%%EOF\n"
    ).encode()


async def test_listing_and_reading_label_by_the_people_and_mark_nothing_read(each_home, open_session):
    each_home.deliver(letter(f"Ann <{ANN}>", "Lunch", f"Noon? Not {PASSWORD}.", Cc=BOB, Reply_To="desk@example.com"))
    session = await open_session(each_home.policy())
    listing = await session.call("list_mail")
    read = await session.call("read_mail", id=ids_in(listing.text)[0])

    assert "Subject: Lunch" in listing.text and "unread" in listing.text and "Noon?" in read.text
    assert "horse" not in listing.text + read.text
    assert (read.label.level, read.label.topics, read.label.trusted) == ("internal", ("mail",), False)
    assert (read.label.readers, read.label.authors) == ((ANN, BOB), (ANN, "desk@example.com"))
    assert each_home.messages()[0][1] == set()


async def test_a_secret_in_a_message_is_masked_even_across_the_end_of_a_preview(home, open_session, write_plugin):
    plugin = """
        from lockgate.workers import Mailbox, tool

        @tool
        def ends(inbox: Mailbox) -> str:
            '''The last bytes of each preview.'''
            return repr([one.data[-23:] for one in inbox.search()])
    """
    start = b"Subject: x\r\n\r\n" + (b"a" * 98 + b"\r\n") * (PREVIEW // 100 - 1)
    home.deliver(start.ljust(PREVIEW - 15, b"b") + PASSWORD.encode(), f"Subject: x\n\nNot {PASSWORD}.\n".encode())
    result = await (await open_session(write_plugin(plugin) + home.policy())).call("ends")
    assert result.text == repr([b"ot [lockgate:masked].\r\n", b"bbbbbbbb[lockgate:maske"])


async def test_pages_run_newest_first_and_their_footer_keeps_the_readers(each_home, open_session):
    each_home.deliver(*(letter(subject=f"Note {number}") for number in range(5)))
    session = await open_session(each_home.policy())
    first = await session.call("list_mail", limit=3)
    second = await session.call("list_mail", limit=3, before=re.search(r'before="(.+)"', first.text)[1])
    nothing = await session.call("search_mail", sender=ANN, query="absent")

    assert re.findall(r"Note (\d)", first.text + second.text) == list("43210")
    assert "There is more" not in second.text
    assert (nothing.text, nothing.label.readers) == ("No messages match.", (ANN,))


async def test_search_takes_every_word_as_data(each_home, open_session):
    awkward = ["{5}", "(draft", 'say "hi" \\ OR ALL', "Grüße"]
    each_home.deliver(*(letter(subject=f"about {words} here") for words in awkward))
    each_home.deliver(letter(BOB, "Old"), msg_time=datetime.datetime(2020, 1, 2, 12))
    call = (await open_session(each_home.policy())).call

    for words in awkward:
        found = (await call("search_mail", subject=words, sender="ann")).text
        assert re.findall("Subject: (.*)", found) == [f"about {words} here"]
    assert re.findall("Subject: (.*)", (await call("search_mail", until="2021-01-01")).text) == ["Old"]
    assert "should be one line" in (await call("search_mail", query="x\r\nA1 DELETE INBOX")).text


def subjects_in(result):
    return re.findall("Subject: (.*)", result.text)


async def test_search_takes_words_in_any_order_and_goes_through_every_folder(each_home, open_session):
    each_home.deliver(letter(subject="Binned", body="The roof invoice"), folder=each_home.trash)
    each_home.deliver(first := letter(subject="Invoice", body="For the roof"), letter(subject="Roof alone"))
    each_home.deliver(first, *(letter(subject=one, body="invoice: roof") for one in "AB"), folder="Work")
    call = (await open_session(each_home.policy())).call

    page = await call("search_mail", query="roof  invoice", limit=2)
    rest = await call("search_mail", query="invoice roof", before=re.search(r'before="(.+)"', page.text)[1])
    assert (subjects_in(page), subjects_in(rest)) == (["Invoice", "B"], ["A", "Invoice", "Binned"])
    assert subjects_in(await call("search_mail", query='"the roof" invoice')) == ["Invoice", "Binned"]
    assert subjects_in(await call("search_mail", query="roof invoice", folder="inbox")) == ["Invoice"]
    assert "at most 20 words" in (await call("search_mail", query=" ".join(map(str, range(21))))).text


@pytest.mark.parametrize("dovecot_home", ["dovecot", "plain_dovecot"], indirect=True)
async def test_a_server_that_refuses_utf8_is_searched_again(dovecot_home, mail_loop, open_session):
    home, front = dovecot_home, AsciiOnly(mail_loop, dovecot_home.imap)
    home.deliver(letter(subject="Grüße", body="aus 東京"), letter(subject="Gruppe"), letter(subject="Größe"))
    call = (await open_session(home.policy(imap=f"imap://{home.user}@127.0.0.1:{front.port}", ca_file=None))).call

    assert subjects_in(await call("search_mail", subject="grüße")) == ["Grüße"]
    assert subjects_in(await call("search_mail", query="東京 aus")) == ["Grüße"]
    assert front.refusals == 2


async def test_folders_with_encoded_names_and_a_renumbered_one(each_home, open_session):
    name = "Entwürfe & 100%"
    each_home.deliver(letter(subject="First"), folder=name)
    call = (await open_session(each_home.policy())).call
    assert name in (await call("list_mail_folders")).text.splitlines()
    (id,) = ids_in((await call("list_mail", folder=name)).text)
    assert "There is no folder 'Nowhere'" in (await call("list_mail", folder="Nowhere")).text

    each_home.client.delete_folder(name)
    each_home.deliver(letter(subject="Second"), folder=name)
    stale = await call("read_mail", id=id)
    assert stale.error and "UIDVALIDITY" in stale.text


async def test_mail_as_it_really_arrives(each_home, open_session):
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (n, n) for n in range(5))
    arrivals = {
        "Привет": b"Subject: =?koi8-r?b?8NLJ18XU?=\nDate: yesterday-ish\n\nx",
        "Café crème €5": b"Subject: a\nContent-Type: text/plain; charset=iso-8859-1\n\nCaf\xe9 cr\xe8me \x805",
        "Subject: Grüße": "Subject: Grüße\n\nx".encode(),
        "made-up charset": b"Subject: =?x?q?b?=\nContent-Type: text/plain; charset=x-none\n\nmade-up charset",
        "Only **HTML**": b"Content-Type: text/html\n\n<style>p{}</style><p>Only <b>HTML</b>",
        "deep down": nested + b"\ndeep down\n" + b"".join(b"--b%d--\n" % n for n in reversed(range(5))),
        "no boundary": b"To: ;;<<@\nContent-Type: multipart/mixed\n\nno boundary",
    }
    each_home.deliver(*(b"From: ann@example.com\n" + data for data in arrivals.values()))
    listing = await (await open_session(each_home.policy())).call("list_mail")

    assert [text for text in arrivals if text not in listing.text] == []


async def test_a_message_nested_past_the_parser_does_not_fail_the_listing(each_home, open_session):
    # pymap parses with recursion too, and could not store the deeper one.
    depth = 1_500 if each_home.imap.name == "dovecot" else 20
    each_home.deliver(letter(subject="Fine"), b"Content-Type: message/rfc822\n\n" * depth + b"Subject: x\n\nx")
    listing = await (await open_session(each_home.policy())).call("list_mail")

    assert len(ids_in(listing.text)) == 2 and "Subject: Fine" in listing.text


async def test_attachments_are_listed_read_and_saved_across_pieces(each_home, open_session, folder):
    message, blob = letter(body="word " * 10_000), bytes(range(256)) * 5_000
    message.add_attachment(blob, maintype="image", subtype="png", filename="a.png")
    message.add_attachment(pdf_saying("Total 42"), maintype="application", subtype="pdf", filename="März.pdf")
    message.add_attachment("name;größe".encode("utf-16"), maintype="text", subtype="csv", filename="t.csv")
    each_home.deliver(message)
    call = (await open_session(each_home.policy())).call
    (id,) = ids_in((await call("list_mail")).text)

    text = (await call("read_mail", id=id)).text
    assert "Attachment 2: März.pdf (application/pdf" in text and "page=2" in text
    assert "Total 42" in (await call("read_mail", id=id, attachment=2)).text
    assert (await call("read_mail", id=id, attachment=3)).text == "name;größe"
    await call("save_attachment", id=id, attachment=1, path="a.png")
    assert (folder / "a.png").read_bytes() == blob


async def test_a_message_longer_than_one_fetch_is_read_and_forwarded_whole(dovecot_home, open_session):
    padding = (b"A" * 996 + b"\r\n") * (PIECE // 998 + 1)
    data = b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: image/png\r\n\r\n"
    dovecot_home.client.append("INBOX", data := data + padding + b"--b\r\n\r\nThe end\r\n--b--\r\n")
    call = (await open_session(dovecot_home.policy())).call
    (id,) = ids_in((await call("list_mail")).text)

    assert (await call("read_mail", id=id)).text.endswith("The end")
    await call("forward_mail", id=id, to=ME)
    assert data in dovecot_home.post.received[0].data


def test_a_large_folder_is_searched_a_window_at_a_time(each_home, monkeypatch):
    each_home.deliver(*(letter(subject=subject) for subject in "xyxxyyxy"))
    monkeypatch.setattr(reading, "WINDOW", 3)
    request = SearchMail(folder="INBOX", criteria=Criteria(subject="x"), limit=2)
    search = Search(each_home.client, request.criteria)
    first, more = reading._search(each_home.client, search, request, None)
    second, still_more = reading._search(each_home.client, search, request, list(first)[-1])

    uids = sorted(each_home.client.search(["SUBJECT", "x"]), reverse=True)
    assert ([place.uid for place in (*first, *second)], more, still_more) == (uids, True, False)


def test_a_folder_that_cannot_be_opened_does_not_end_a_search(dovecot_home, monkeypatch):
    dovecot_home.deliver(letter(), folder="Work")
    monkeypatch.setattr(reading.folders, "in_search_order", lambda client: ["INBOX", "Gone", "Work"])
    assert [name for name, _ in reading._entered(dovecot_home.client, None, None)] == ["INBOX", "Work"]
