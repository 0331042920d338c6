"""The one account that a driver serves, and its check that a handle is of the kind that a request needs."""

import json

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.scopes import Access, MailScope, Scope
from lockgate.workers.drivers.serving import Denial
from lockgate.workers.mail_requests import Account


def account_of(order: Serve) -> Account:
    return Account.model_validate_json(json.dumps(order.settings))


def checked(scope: Scope, access: Access, *, message: bool) -> MailScope:
    if not isinstance(scope, MailScope) or scope.access != access or (scope.message is not None) != message:
        raise Denial(
            "handle", f"That is not a handle to {'a message' if message else 'a mailbox'} with {access} access."
        )
    return scope


def id_in(scope: MailScope) -> str:
    return f"{scope.account}/{scope.message}"
