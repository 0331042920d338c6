"""The `oauth` key of a mail account, a calendar or a remote MCP server."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lockgate.capabilities.dav import encrypted
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.parts import Folded, Section


def _issuer(text: str) -> str:
    """OAuth compares issuers as they are written."""
    encrypted(Url.parse(text))
    return text.strip()


class OAuth(Section):
    provider: Annotated[Literal["google", "microsoft"], Folded] | None = None
    issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    client_id: Annotated[str, Field(pattern=r"^[!-~]{1,512}$")] | None = None
    scopes: list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] | None = None

    @model_validator(mode="after")
    def _known_issuer(self) -> Self:
        """Otherwise an MCP server could choose who is sent the client's secret."""
        if self.provider is not None and self.client_id is None:
            raise ValueError("provider needs the client_id that you registered there")
        return self if self.client_id is None else self._one_of("provider", "issuer")


def _of_account(oauth: OAuth) -> OAuth:
    if oauth.client_id is None:
        raise ValueError("give client_id, and provider or issuer")
    return oauth


AccountOAuth = Annotated[OAuth, AfterValidator(_of_account)]
ServerOAuth = Annotated[
    OAuth | None, BeforeValidator(lambda given: {} if given is True else None if given is False else given)
]
