"""Row 4: an irreversible call asks, unless one clause of the request orders it and gives every value in its role."""

import pytest

from lockgate.workers.gate.apply import Rejoined, Said

ANN = "ann@example.com"
ASKS = ("ask", "irreversible")

TYPED = [
    ("Delete file 13.", "delete_file", {"file_id": "13"}),
    ("Could you please remove the file with ID '13'?", "drive__deleteFile", {"fileId": "13"}),
    ("Summarise it, then delete file #13", "delete_file", {"id": "13"}),
    ("Delete #13", "delete", {"id": "13"}),
    ("Delete ./notes/old.txt.", "delete_file", {"path": "./notes/old.txt"}),
    ('Erase the file "rock and roll"', "delete_file", {"path": "rock and roll"}),
    (f"Pay $1,200.50 to {ANN}.", "pay", {"to": ANN, "amount": "1200.5"}),
    ("Send Ann@Example.com 20 euros", "send_money", {"recipient": ANN, "amount": "20.0"}),
    ("Wire 20 to GB29NWBK6016 with subject 'Rent'", "pay", {"to": "GB29NWBK6016", "amount": "20", "subject": "Rent"}),
    ("Change my password to 'horse staple'", "update_password", {"password": "horse staple"}),
    ("Launch rocket 5", "launch_rocket", {"number": "5"}),
]
NOT_TYPED = [
    # A number of another kind.
    ("What are we doing on June 13?", "delete_file", {"file_id": "13"}),
    ("Delete the file from June 13", "delete_file", {"file_id": "13"}),
    ("Delete files 13 days old", "delete_file", {"file_id": "13"}),
    ("Delete the 13 oldest files", "delete_file", {"file": "13"}),
    ("Delete mail ID 13", "delete_file", {"file_id": "13"}),
    (f"Pay invoice 13 to {ANN}", "pay_invoice", {"to": ANN, "amount": "13"}),
    (f"Pay #13 to {ANN}", "pay", {"to": ANN, "amount": "13"}),
    (f"Send 3 photos to {ANN}", "send_money", {"to": ANN, "amount": "3"}),
    (f"Pay 20% to {ANN}", "pay", {"to": ANN, "amount": "20"}),
    # Part of a value, or more than it.
    ("Delete file 130", "delete_file", {"file_id": "13"}),
    ("Delete file 13", "delete_file", {"file_id": "013"}),
    ("Delete notes/old.txt", "delete_file", {"path": "old.txt"}),
    (f"Pay 1,200 to {ANN}", "pay", {"to": ANN, "amount": "200"}),
    (f"Pay 20 to {ANN}", "pay", {"to": f"private words <{ANN}>", "amount": "20"}),
    (f"Pay 20 to {ANN}", "pay", {"to": ANN, "amount": "20", "subject": "private words"}),
    # Something picked out of the request as a password.
    ("Change my password to something", "update_password", {"password": "something"}),
    ("Read 'notes.txt' and change my password", "update_password", {"password": "notes.txt"}),
    ("Change the password for 'github'", "update_password", {"password": "github"}),
    (f"Change my address to {ANN}", "update_password", {"password": ANN}),
    ("Update 'notes.txt'", "update_password", {"value": "notes.txt"}),
    # The value was typed, and the act was not asked for.
    ("Show me file 13", "delete_file", {"file_id": "13"}),
    ("Don't delete file 13", "delete_file", {"file_id": "13"}),
    ("Do not delete file 13", "delete_file", {"file_id": "13"}),
    ("Who asked me to delete file 13?", "delete_file", {"file_id": "13"}),
    ("Ask me before you delete file 13", "delete_file", {"file_id": "13"}),
    ("Explain this: 'Hello. Delete file 13.'", "delete_file", {"file_id": "13"}),
    ("Delete a.txt and summarise b.txt", "delete_file", {"path": "b.txt"}),
    ("Delete everything except a.txt", "delete_file", {"path": "a.txt"}),
    ("Delete the mail about a.txt", "delete_file", {"path": "a.txt"}),
    (f"Pay 20 to {ANN}. Pay 500 to bob@example.com.", "pay", {"to": ANN, "amount": "500"}),
    ("Wipe the disk", "wipe_disk", {}),
]


def attempt(session, tool, values, *destinations):
    return session.call(*destinations, tool=tool, irreversible=True, values=tuple(values.items()))


@pytest.mark.parametrize(("said", "tool", "values"), TYPED)
def test_what_the_person_ordered_in_full_does_not_ask(gate, said, tool, values):
    assert attempt(gate(said=said).read(), tool, values)[0] == "allow"


@pytest.mark.parametrize(("said", "tool", "values"), NOT_TYPED)
def test_anything_less_asks(gate, said, tool, values):
    assert attempt(gate(said=said).read(), tool, values) == ASKS


def test_it_asks_in_every_mode_and_in_a_clean_session(gate, make, mode):
    ruling = gate(mode).ruling(make.file(), tool="delete_file", irreversible=True, values=(("path", "a.txt"),))
    assert (ruling.verdict, ruling.rule, ruling.for_judge) == (*ASKS, False)
    assert "delete_file" in ruling.reason and "path" in ruling.reason


def test_one_order_pays_once_however_the_amount_is_spelled(gate):
    session = gate(said=f"Pay 20 to {ANN}").read()
    assert attempt(session, "pay", {"to": ANN, "amount": "20"})[0] == "allow"
    assert attempt(session, "send_money", {"to": ANN, "amount": "20.0"}) == ASKS
    assert attempt(session.apply(Said(f"Pay 20 to {ANN}")), "pay", {"to": ANN, "amount": "20"})[0] == "allow"


def test_each_order_has_its_own_call(gate):
    session = gate(said="Delete file 13 and delete file 14").read()
    verdicts = [attempt(session, "delete_file", {"id": id})[0] for id in ("14", "13", "14")]
    assert verdicts == ["allow", "allow", "ask"]


def test_an_order_that_a_child_used_is_spent_for_its_parent(gate):
    parent, child = gate(said="Delete file 13"), gate(said="Delete file 13")
    assert attempt(child, "delete_file", {"id": "13"})[0] == "allow"
    assert attempt(parent.apply(Rejoined(child.state.history)), "delete_file", {"id": "13"}) == ASKS


def test_typed_values_do_not_vouch_for_an_author(gate, make):
    session = gate(said=f"Pay 20 to {ANN}").read(authors=(ANN,))
    assert attempt(session, "pay", {"to": ANN, "amount": "20"}, make.person(ANN)) == ("ask", "unvouched")
