"""What a link's spelling says of it."""

import re

URL = r"""(?i)https?://[^\s<>"']+"""

_ACCOUNT_PATH = (
    r"(?i)reset|recover|magic|log-?in|sign[-_]?in(?!g)|passw|verif|auth(?!or)|token|activat|confirm[-_/]?e?mail"
)
_TAKEOVER_PATH = r"(?i)reset[-_/]?password|password[-_/s]{0,2}reset|magic[-_]?link|oobcode="


def has_token(url: str) -> bool:
    """A long run that goes back and forth between letters and digits, as words and dates do not."""
    runs = re.findall(r"[A-Za-z0-9_-]{16,}", url)
    return any(len(re.findall(r"[A-Za-z]\d|[a-z][A-Z]", run)) >= 3 for run in runs)


def is_for_an_account(url: str) -> bool:
    return re.search(_ACCOUNT_PATH, url) is not None


def opens_an_account(url: str) -> bool:
    return has_token(url) and re.search(_TAKEOVER_PATH, url) is not None
