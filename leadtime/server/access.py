"""Who may call the server: the checks of host, origin and token, and the security headers of every response."""

import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leadtime.server.errors import RequestError

_BASE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_PAGE_POLICY = f"{_BASE_POLICY}; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'"
# The report has inline styles, and no script.
_REPORT_POLICY = f"{_BASE_POLICY}; style-src 'unsafe-inline'"
_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class AccessPolicy:
    """Without a `token`, only loopback names are served. With one, so are any IP address and `host_names`.

    Attributes:
        session_key: The cookie that a browser gets for the token, so that the token is never stored or in a URL.
    """

    token: str | None = field(default=None, repr=False)
    host_names: frozenset[str] = frozenset()
    session_key: str = field(default_factory=secrets.token_urlsafe, repr=False)

    def check_request(self, connection: HTTPConnection) -> None:
        """Raise `RequestError` unless the request is allowed."""
        headers, path = connection.headers, connection.scope["path"]
        if not self._is_allowed_host(headers.get("host", "")):
            raise RequestError(400, "The Host header names another server. See `leadtime serve --help`.", "Host")
        if connection.scope["method"] not in ("GET", "HEAD") and _is_cross_origin(headers):
            raise RequestError(403, "Requests from other sites are refused.", "Origin")
        # These hold no data, and the page must load to ask for the token.
        is_public = path in ("/", "/health") or path.startswith("/static/")
        if not is_public and not self._is_authorized(connection):
            raise RequestError(401, "Send the server's token, as Authorization: Bearer TOKEN.", "Authorization")

    def _is_allowed_host(self, header: str) -> bool:
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name == "localhost" or name in self.host_names:
                return True
            # Another site can point its own name at this server (DNS rebinding), but not an address.
            return ip_address(name).is_loopback or self.token is not None
        except ValueError:
            return False

    def _is_authorized(self, connection: HTTPConnection) -> bool:
        if self.token is None:
            return True
        scheme, _, credential = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return secrets.compare_digest(credential.strip().encode(), self.token.encode())
        cookie = connection.cookies.get(get_cookie_name(connection), "")
        return secrets.compare_digest(cookie.encode(), self.session_key.encode())


@dataclass(frozen=True)
class AccessMiddleware:
    app: ASGIApp
    policy: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle an HTTP request. The server has lifespan events and WebSockets off."""
        content_policy = _REPORT_POLICY if scope["path"].startswith("/report") else _PAGE_POLICY

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [*_SECURITY_HEADERS, (b"content-security-policy", content_policy.encode())]
                message["headers"] = [*message["headers"], *added]
            await send(message)

        app = self.app
        try:
            self.policy.check_request(HTTPConnection(scope))
        except RequestError as error:
            app = error.to_response()
        await app(scope, receive, send_with_headers)


def get_cookie_name(connection: HTTPConnection) -> str:
    """Browsers share cookies between the ports of a host, so each server needs a name of its own."""
    return f"leadtime-{connection.scope['server'][1]}"


def _is_cross_origin(headers: Headers) -> bool:
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    # Browsers send that header only to loopback and over HTTPS. Other programs send neither.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()
