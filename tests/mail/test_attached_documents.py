"""Attachments go through the one reader, from a real IMAP server."""

from tests.mail.fixtures import ids_in, letter
from tests.workers.samples import docx, paragraph, picture


async def test_documents_and_images_are_read_whatever_type_they_were_sent_as(home, open_session):
    message = letter()
    for data in docx(paragraph("Total 42")), picture("TIFF"), bytes(99):
        message.add_attachment(data, maintype="application", subtype="octet-stream", filename="file")
    home.deliver(message)
    call = (await open_session(home.policy())).call
    (id,) = ids_in((await call("list_mail")).text)
    document, image, binary = [await call("read_mail", id=id, attachment=number) for number in (1, 2, 3)]

    assert document.text == "Total 42\n\n"
    assert [one.media_type for one in image.images] == ["image/png"]
    assert binary.text.startswith("Attachment 3 is binary.")
