"""Real servers on loopback: Authlib's authorisation server, and a Dovecot and an MCP server that trust it."""

import logging
import os
import socket
import threading
import time
from dataclasses import dataclass, field
from unittest import mock

import flask
import uvicorn
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2 import rfc6749, rfc7591, rfc7636
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from werkzeug.serving import make_server

from tests.mail import servers as mail

USER, CLIENT_SECRET = "user0@example.com", "the secret: of+the client"
METHODS = ["none", "client_secret_post", "client_secret_basic"]


@dataclass
class Client(rfc6749.ClientMixin):
    id: str
    method: str
    secret: str = CLIENT_SECRET
    redirect_uris: list | None = None

    def get_client_id(self):
        return self.id

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_redirect_uri(self, uri):
        return uri in self.redirect_uris if self.redirect_uris else uri.startswith("http://127.0.0.1:")

    def check_client_secret(self, secret):
        return secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.method

    def check_response_type(self, kind):
        return kind == "code"

    def check_grant_type(self, kind):
        return True


@dataclass
class Issued:
    """A code or a refresh token."""

    client: str
    asked: dict = field(default_factory=dict)

    def __getattr__(self, name):
        return self.asked.get(name)

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope

    def check_client(self, client):
        return client.id == self.client


class Issuer:
    """It requires PKCE, and each refresh token works once."""

    def __init__(self):
        issuer, app = self, flask.Flask(__name__)
        self.clients = {method: Client(method, method) for method in METHODS}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.reset()

        class Code(rfc6749.AuthorizationCodeGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = METHODS

            def save_authorization_code(self, code, request):
                issuer.codes[code] = Issued(request.client.id, dict(flask.request.args))

            def query_authorization_code(self, code, client):
                return issuer.codes.pop(code, None)

            def delete_authorization_code(self, code):
                pass

            def authenticate_user(self, code):
                return USER

        class Refresh(rfc6749.RefreshTokenGrant):
            TOKEN_ENDPOINT_AUTH_METHODS = METHODS
            INCLUDE_NEW_REFRESH_TOKEN = property(lambda grant: issuer.rotates)

            def authenticate_refresh_token(self, token):
                return issuer.refresh.pop(token, None) if issuer.rotates else issuer.refresh.get(token)

            def authenticate_user(self, token):
                return USER

            def revoke_old_credential(self, token):
                pass

        class Registration(rfc7591.ClientRegistrationEndpoint):
            def authenticate_token(self, request):
                return True

            def get_server_metadata(self):
                return metadata()

            def save_client(self, info, given, request):
                method, uris = given["token_endpoint_auth_method"], given["redirect_uris"]
                issuer.clients[info["client_id"]] = Client(info["client_id"], method, info.get("client_secret"), uris)

        def save(token, request):
            self.access[token["access_token"]] = flask.request.form.get("resource")
            self.tokens += [token[key] for key in ("access_token", "refresh_token") if key in token]
            if "refresh_token" in token:
                self.refresh[token["refresh_token"]] = Issued(request.client.id)

        app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True
        server = AuthorizationServer(app, self.clients.get, save)
        server.register_grant(Code, [rfc7636.CodeChallenge()])
        server.register_grant(Refresh)
        server.register_endpoint(Registration)

        @app.get("/.well-known/oauth-authorization-server")
        def metadata():
            return {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": METHODS,
                "grant_types_supported": ["authorization_code", "refresh_token"],
            } | ({"registration_endpoint": f"{self.url}/register"} if self.registers else {})

        @app.get("/authorize")
        def authorize():
            self.asked = dict(flask.request.args)
            grant = server.get_consent_grant(end_user=USER)
            return server.create_authorization_response(grant=grant, grant_user=USER if self.consents else None)

        @app.post("/token")
        def token():
            self.forms.append(dict(flask.request.form))
            answer = self.outage or server.create_token_response()
            time.sleep(self.delay)
            return answer

        @app.post("/register")
        def register():
            return server.create_endpoint_response(Registration.ENDPOINT_NAME)

        @app.post("/introspect")
        def introspect():
            return {"active": str(flask.request.form["token"] in self.access).lower(), "email": USER}

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.rotates = self.consents = self.registers = True
        self.outage, self.delay, self.forms, self.tokens = None, 0, [], []

    @property
    def refreshes(self):
        return [form for form in self.forms if form["grant_type"] == "refresh_token"]

    def close(self):
        self._server.shutdown()


def dovecot_asking(issuer, certificate, folder):
    """It takes XOAUTH2 alone."""
    (settings := folder / "oauth2.conf").write_text(
        f"introspection_url = {issuer.url}/introspect\nintrospection_mode = post\nforce_introspection = yes\n"
        "active_attribute = active\nactive_value = true\nusername_attribute = email\n"
    )
    config = mail._DOVECOT_CONFIG.replace("plain xoauth2", "xoauth2").replace("passwd-file", "oauth2")
    config = config.replace("{home}/users", str(settings))
    if os.geteuid() == 0:  # Only root can read pytest's folders.
        config += "service auth {{\n  user = root\n}}\n"
    with mock.patch.object(mail, "_DOVECOT_CONFIG", config):
        return mail.Dovecot(certificate)


class Wiki:
    """On the official SDK. It takes only tokens that were issued for it."""

    def __init__(self, issuer):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        class Verifier:
            async def verify_token(self, token):
                known = issuer.access.get(token) == url
                return AccessToken(token=token, client_id="any", scopes=["wiki"], resource=url) if known else None

        settings = AuthSettings(
            issuer_url=issuer.url, resource_server_url=url, required_scopes=["wiki"], validate_token_resource=True
        )
        server = MCPServer("wiki", token_verifier=Verifier(), auth=settings, log_level="ERROR")

        @server.tool()
        def whoami() -> str:
            """Repeat the caller's token."""
            return f"You are {get_access_token().token}"

        self._server = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()

    def close(self):
        self._server.should_exit = True
