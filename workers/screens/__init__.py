"""Screens pass, mask or drop text: the built-in one for account-security messages, and a person's own."""


def is_security_message(text: str) -> bool:
    """Whether this is a password reset, a one-time code, a sign-in link or a security alert."""
    # Most workers never ask, and should not pay for the import.
    from lockgate.workers.screens import account_security

    return account_security.is_security_message(text)


def has_security_wording(text: str) -> bool:
    """The same by wording alone, for text that may be no message and that nobody could release."""
    from lockgate.workers.screens import account_security

    return account_security.has_security_wording(text)
