"""Model routes, with everything that the policy left out filled in."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lockgate.capabilities.policy import Route, Secret
from lockgate.capabilities.urls import Url
from lockgate.workers.policy.schema import Document, Model

DEFAULT_MODEL = "claude-sonnet-5-6"
DEFAULT_OPENAI_MODEL = "gpt-5"
MOST_OUTPUT = 32_000
_OWN_MODELS = {"ANTHROPIC": ("claude-*",), "OPENAI": ("gpt-*", "o[0-9]*", "codex-*")}


@dataclass(frozen=True)
class _Provider:
    base_url: str
    path: str
    variables: str
    """The prefix of the environment variables that the provider's own SDK reads."""
    context: int
    output_share: int
    """By default a turn may fill one part in this many of the context, up to `MOST_OUTPUT`."""
    headers: dict[str, str]


_ANTHROPIC = {"ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id", "ANTHROPIC_CUSTOM_HEADERS": ""}
_OPENAI = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project", "OPENAI_CUSTOM_HEADERS": ""}
_PROVIDERS = {
    "anthropic": _Provider("https://api.anthropic.com", "/v1/messages", "ANTHROPIC", 200_000, 4, _ANTHROPIC),
    "openai": _Provider("https://api.openai.com/v1", "/chat/completions", "OPENAI", 32_000, 2, _OPENAI),
    "openai-responses": _Provider("https://api.openai.com/v1", "/responses", "OPENAI", 200_000, 2, _OPENAI),
}


def routes_of(document: Document, clearance: str, environment: Mapping[str, str]) -> tuple[Route, ...]:
    if "models" in document.model_fields_set and not document.models:
        raise ValueError("models: name at least one route, or leave [models] out to use Anthropic")
    models = document.models or {"claude": Model.model_construct(api="anthropic", model=DEFAULT_MODEL)}
    return tuple(_route(name, model, clearance, environment) for name, model in models.items())


def other_apis(document: Document, clearance: str, environment: Mapping[str, str]) -> Iterator[Route]:
    """For guests that do not speak Anthropic's, under a policy that names no route."""
    for api in () if document.models else ("openai-responses", "openai"):
        with contextlib.suppress(ValueError):  # a variable that is meant for some other program
            yield _route(api, Model.model_construct(api=api, model=DEFAULT_OPENAI_MODEL), clearance, environment)


def _route(name: str, model: Model, clearance: str, environment: Mapping[str, str]) -> Route:
    provider = _PROVIDERS[model.api]
    base, key = model.base_url, model.key.source if model.key else None
    if base is None:
        # The provider's key goes only where its own SDK would send it, never to a `base_url`.
        variable = f"{provider.variables}_BASE_URL"
        try:
            base = Url.parse(environment.get(variable) or provider.base_url)
        except ValueError as error:
            raise ValueError(f"{variable}: {error}") from None
        names = [f"{provider.variables}_API_KEY", f"{provider.variables}_AUTH_TOKEN"]
        key = key or Secret(env=next((name for name in names if name in environment), names[0]))
    prefix = str(base).rstrip("/")
    if model.api == "anthropic":
        prefix = prefix.removesuffix("/v1")
    context = model.context or provider.context
    own_models = _OWN_MODELS[provider.variables] if model.base_url is None else ()
    return Route(
        name=name,
        api=model.api,
        model=model.model,
        url=Url.parse(prefix + provider.path),
        key=key,
        clearance=model.clearance or clearance,
        max_tokens=model.max_tokens or min(MOST_OUTPUT, context // provider.output_share + 1),
        context=context,
        options=model.options,
        headers={name.lower(): value for name, value in model.headers.items()},
        header_variables=provider.headers if model.base_url is None else {},
        other_models=own_models if model.other_models is None else tuple(model.other_models),
    )
