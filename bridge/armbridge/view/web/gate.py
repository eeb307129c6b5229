"""Who may reach the page, and what they may say.

Left alone, viser listens on every interface, answers anyone, and opens a public tunnel when a page asks.

Invariants:
- There is one listening socket, on loopback, and every request on it passes `refusal` first.
- viser only sends. Nothing that a page says reaches it: the two messages below are read here, and all others,
  such as the request for a tunnel, are dropped.
"""

import asyncio
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn
from unittest.mock import patch

import msgspec
import viser
from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from armbridge.view.web.page import LOOPBACK
from armbridge_urdf.errors import InputError

# The port is free, since SSH may forward from another. A name that merely resolves to loopback is refused.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_MOST_BYTES = 1 << 16  # of a message from a page
_HEADERS = {
    # viser unpacks its own scripts in the page. It may reach nothing else, and no other page may frame it.
    "Content-Security-Policy": (
        "default-src blob: data: 'unsafe-inline' 'unsafe-eval'; connect-src blob: data: ws://{host}; "
        "frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Used(msgspec.Struct, tag="GuiUpdateMessage"):
    """A button was pressed, or another control was given a value."""

    uuid: str
    updates: dict[str, bool | float | str]


class Dragged(msgspec.Struct, tag="TransformControlsUpdateMessage"):
    position: tuple[float, float, float]


def refusal(path: str, headers: Headers, token: str) -> str | None:
    """Why this request, for the page or its websocket, is not let in. None if it is."""
    hosts = headers.get_all("Host")
    if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
        return "This page answers only as 127.0.0.1 or localhost."
    # A browser names the origin of a websocket or a script's request, and the site of a link or an image.
    is_foreign = set(headers.get_all("Origin")) - {f"http://{hosts[0]}"}
    if is_foreign or set(headers.get_all("Sec-Fetch-Site")) - {"none", "same-origin"}:
        return "This page cannot be opened from another. Paste its address into the address bar."
    if not secrets.compare_digest(ascii(path.partition("?")[0].strip("/")), ascii(token)):
        return "Open the whole address that armbridge printed. Each run has a new one."
    return None


class _Unshared(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """No tunnel is opened, whoever asks."""


class Gate:
    """Starts viser on `listener`. `hear` is given what pages say, on viser's thread, and must not wait."""

    def __init__(self, listener: socket.socket) -> None:
        self.hear: Callable[[Used | Dragged], None] = lambda message: None
        self.visitors = 0
        self._listener, self._token, self._is_in_place = listener, secrets.token_urlsafe(24), False
        port = listener.getsockname()[1]
        self.address = f"http://{LOOPBACK}:{port}/{self._token}/"
        # viser has no hook for any of this, so its one call of `serve` is made ours.
        with patch("websockets.asyncio.server.serve", self._serve):
            self.server: viser.ViserServer = _Unshared(LOOPBACK, port, verbose=False)
        if not self._is_in_place:
            self.server.stop()
            raise InputError(
                f"viser {viser.__version__} cannot be made private; pip install 'armbridge[web]'"
            )

    def _serve(self, handler: Any, *address: object, process_request: Any, **options: Any) -> serve:
        gate, decoder = self, msgspec.msgpack.Decoder(Used | Dragged)

        class Connection(ServerConnection):
            async def recv(self, decode: bool | None = None) -> NoReturn:
                gate.visitors += 1
                try:
                    while True:
                        data = await super().recv(decode=False)
                        with suppress(ValueError, RecursionError, msgspec.DecodeError):
                            gate.hear(decoder.decode(data))
                        await asyncio.sleep(0)  # so that one page's flood cannot keep another's stop waiting
                finally:
                    gate.visitors -= 1

        def admit(connection: ServerConnection, request: Request) -> Response | None:
            if reason := refusal(request.path, request.headers, self._token):
                return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n")
            response: Response | None = process_request(connection, Request("/", request.headers))
            if response:
                for name, value in _HEADERS.items():
                    response.headers[name] = value.format(host=request.headers["Host"])
            return response

        self._is_in_place = True
        options |= {"process_request": admit, "create_connection": Connection, "max_size": _MOST_BYTES}
        return serve(handler, sock=self._listener, **options)
