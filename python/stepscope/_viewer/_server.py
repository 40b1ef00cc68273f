"""Serves the page and one run's answers, to whoever has the token."""

from __future__ import annotations

import contextlib
import errno
import hmac
import ipaddress
import os
import secrets
import socket
import socketserver
import sys
import threading
from collections.abc import Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ._answers import ANSWERS, Question
from ._assets import TYPES, assets
from ._session import Place, Session

USUAL_PORT = 8321
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, session: Session, host: str, port: int | None, names: Iterable[str]) -> None:
        self.session = session
        self.lock = threading.Lock()
        self.token = secrets.token_urlsafe(18)
        self._everywhere = host in ("", "0.0.0.0", "::")
        self._host = socket.gethostname() if self._everywhere else host
        self._names = {name.lower() for name in ("localhost", self._host, *names)}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for attempt in (USUAL_PORT, 0) if port is None else (port,):
            try:
                super().__init__((host, attempt), _Handler)
                return
            except OSError as error:
                if port is not None or error.errno != errno.EADDRINUSE:
                    raise OSError(
                        error.errno, f"cannot listen on {host}:{attempt}: {error.strerror}"
                    ) from error

    @property
    def url(self) -> str:
        host = f"[{self._host}]" if ":" in self._host else self._host
        return f"http://{host}:{self.server_address[1]}/{self.token}/"

    def read_ahead(self) -> None:
        """What a page will ask for first, while the browser is still on its way."""
        report = self.session.whole_report
        top = next((each for each in report["findings"] if each["steps"]), None)
        if top is None:
            last = report["processes"][-1]["attempt"]
            first = next(each for each in report["processes"] if each["attempt"] == last)
            top = {**first, "step_name": next(iter(self.session.step_names), None)}
        with self.lock, contextlib.suppress(ValueError):  # the page then gets the same error
            self.session.sheet(Place(top["attempt"], top["rank"], top["step_name"]))

    def answers_to(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot be an address."""
        try:
            name = urlsplit("//" + host).hostname or ""
        except ValueError:
            return False
        return name in self._names or _is_address(name)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a page that was closed
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 300

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        # What comes before the token is a proxy's prefix.
        parts = path.split("/")
        token = self.server.token.encode()
        found = [hmac.compare_digest(part.encode(), token) for part in parts]
        if not self.server.answers_to(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, "Unknown host name; --allow-host adds one.")
        elif not any(found):
            self._send(
                HTTPStatus.FORBIDDEN, "Open the whole address that `stepscope view` printed."
            )
        elif found[-1]:
            self._send(HTTPStatus.TEMPORARY_REDIRECT, "", Location=f"./{self.server.token}/")
        else:
            self._serve("/".join(parts[found.index(True) + 1 :]) or "index.html", query)

    def _serve(self, name: str, query: str) -> None:
        if name in assets():
            self._send(HTTPStatus.OK, assets()[name], TYPES[os.path.splitext(name)[1]])
        elif name.startswith("api/") and (answer := ANSWERS.get(name.removeprefix("api/"))):
            try:
                question = Question(dict(parse_qsl(query, keep_blank_values=True)))
                with self.server.lock:
                    text = answer(self.server.session, question)
            except (OSError, ValueError) as error:
                self._send(HTTPStatus.BAD_REQUEST, str(error))
            else:
                self._send(HTTPStatus.OK, text, "application/json")
        else:
            self._send(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _send(
        self, status: HTTPStatus, text: str, kind: str = "text/plain; charset=utf-8", **more: str
    ) -> None:
        body = text.encode(errors="backslashreplace")
        self.send_response(status)
        headers = {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(body)), **more}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests hold the token."""
