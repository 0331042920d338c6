"""The second id of a message, which a listing gives in place of the first when it withholds the message.

It serves to go on with a listing and to ask for the message's release. Its mark is signed with the rest of it.
"""

MARK = "withheld-"


def is_withheld_id(id: str) -> bool:
    return id.rpartition("/")[2].startswith(MARK)
