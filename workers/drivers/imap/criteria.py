"""A search's criteria as IMAP keys, and the second try for a server that will not search in UTF-8."""

import imaplib
import re

from lockgate.workers.drivers.imap.folders import as_data
from lockgate.workers.drivers.imap.relay import Client
from lockgate.workers.mail_requests import Criteria


class Search:
    def __init__(self, client: Client, criteria: Criteria) -> None:
        self._client, self._criteria = client, criteria
        self.approximate = False
        """Only the ASCII start of each text is searched for, so more is found than matches."""

    def uids(self, span: str) -> list[int]:
        """Those in a span of the folder that has been entered."""
        keys = self._keys()
        charset = None if all(key.isascii() for key in keys if isinstance(key, bytes)) else "UTF-8"
        try:
            return list(self._client.search(["UID", span, *keys], charset))
        except imaplib.IMAP4.error as error:
            if not (charset and self._criteria.approximate and "[BADCHARSET" in str(error).upper()):
                raise
        # ASCII is the one charset that every server must take.
        self.approximate = True
        return self.uids(span)

    def _keys(self) -> list[object]:
        criteria = self._criteria
        texts = [("TEXT", text) for text in (criteria.text, *criteria.words)]
        texts += [("SUBJECT", criteria.subject), ("FROM", criteria.sender), ("TO", criteria.recipient)]
        if self.approximate:
            texts = [(key, re.sub(r" *[^ -~].*", "", text)) for key, text in texts]
        days = {"SINCE": criteria.since, "BEFORE": criteria.until}
        states = {"UNDELETED": True, "UNSEEN": criteria.unread, "FLAGGED": criteria.flagged}
        return [
            *(key for key, wanted in states.items() if wanted),
            *(part for key, day in days.items() if day for part in (key, day)),
            *(part for key, text in texts if text for part in (key, as_data(text))),
        ]
