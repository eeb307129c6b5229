"""Who is let in. Every server here is the test's own, on loopback."""

import http.client
import os
import socket
import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from armbridge.view.web.page import WebOptions
from tests.bridge.view.pages import Visitor, eventually, open_socket, viser
from tests.browser import chromium, visit

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": f"viser-v{viser.__version__}",
}


@pytest.fixture(scope="module")
def share_host():
    """Stands in for viser's share host from before any server starts. It counts connections."""
    arrivals = []
    with socket.create_server(("127.0.0.1", 0)) as mock, pytest.MonkeyPatch.context() as patch:
        tunnel, address = viser._viser.ViserTunnel, f"127.0.0.1:{mock.getsockname()[1]}"
        patch.setattr(viser._viser, "ViserTunnel", lambda host, port: tunnel(address, port))
        patch.setattr(viser._tunnel, "_is_multiprocess_ok", lambda: False)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)

        def count():
            try:
                while True:
                    with mock.accept()[0]:
                        arrivals.append(True)
            except OSError:
                return

        threading.Thread(target=count, daemon=True).start()
        yield arrivals


@pytest.fixture(scope="module")
def gate(share_host):
    from armbridge.view.web.gate import Gate

    gate = Gate(WebOptions().listen())
    yield gate
    gate.server.stop()


def answer(gate, path, headers):
    url = urlsplit(gate.address)
    fields = {"token": url.path.strip("/"), "port": url.port}
    with closing(http.client.HTTPConnection("127.0.0.1", url.port, timeout=60)) as connection:
        connection.request(
            "GET", path.format(**fields), headers={k: v.format(**fields) for k, v in headers.items()}
        )
        return connection.getresponse().status


@pytest.mark.parametrize("upgrade", [{}, UPGRADE], ids=["page", "websocket"])
@pytest.mark.parametrize(
    ("path", "headers", "is_let_in"),
    [
        ("/{token}/", {}, True),
        ("/{token}", {"Origin": "http://127.0.0.1:{port}"}, True),
        ("/{token}/?darkMode", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, True),  # by SSH
        ("/", {}, False),
        ("/index.html", {}, False),
        ("/{token}x/", {}, False),
        ("/?{token}", {}, False),
        ("/%C3%A9/", {}, False),
        ("/{token}/../", {}, False),
        ("/{token}/", {"Origin": "http://elsewhere.invalid"}, False),
        ("/{token}/", {"Origin": "http://127.0.0.1:1"}, False),
        ("/{token}/", {"Origin": "null"}, False),
        ("/{token}/", {"Sec-Fetch-Site": "cross-site"}, False),
        ("/{token}/", {"Sec-Fetch-Site": "same-site"}, False),
        ("/{token}/", {"Host": "rebound.invalid:{port}", "Origin": "http://rebound.invalid:{port}"}, False),
        ("/{token}/", {"Host": "localhost.invalid"}, False),
        ("/{token}/", {"Host": ""}, False),
    ],
)
def test_only_the_printed_address_is_let_in(gate, upgrade, path, headers, is_let_in):
    assert answer(gate, path, headers | upgrade) == (403 if not is_let_in else 101 if upgrade else 200)


def test_it_listens_on_loopback_and_each_page_has_its_own_token(gate):
    from armbridge.view.web.gate import Gate

    with closing(listener := WebOptions().listen()):
        assert listener.getsockname()[0] == "127.0.0.1"
        other = Gate(listener)
        try:
            assert other.server.get_port() == listener.getsockname()[1]
            assert answer(other, urlsplit(gate.address).path, {}) == 403
        finally:
            other.server.stop()


@pytest.mark.filterwarnings("ignore:Queued a ShareUrlUpdated")
def test_no_tunnel_opens_whatever_a_page_sends(gate, share_host):
    plain = viser.ViserServer("127.0.0.1", 0, verbose=False)
    try:
        with Visitor(f"http://127.0.0.1:{plain.get_port()}/") as visitor:
            visitor.send("ShareUrlRequest")
            eventually(lambda: share_host)  # so the mock would notice
    finally:
        plain.stop()
    share_host.clear()

    heard, reached_viser = [], []
    gate.hear = heard.append
    kinds = viser._messages.Message._subclass_from_type_string()
    for kind in kinds.values():
        gate.server._websock_server.register_handler(
            kind, lambda client, message: reached_viser.append(message)
        )
    with Visitor(gate.address) as visitor:
        assert "ShareUrlRequest" in kinds
        for kind in kinds:
            visitor.send(kind)
        for rubbish in (b"", b"\xc1", "text", b"\x91" * 5000):
            visitor.socket.send(rubbish)
        visitor.send("GuiUpdateMessage", uuid="last", updates={"value": 1})
        eventually(lambda: heard)
    assert gate.server.request_share_url() is None and gate.server._share_tunnel is None
    assert [each.uuid for each in heard] == ["last"] and reached_viser == [] and share_host == []


def test_a_message_past_the_limit_ends_only_its_own_connection(gate):
    with open_socket(gate.address) as flooding, Visitor(gate.address) as visitor:
        flooding.send(bytes(100_000))
        eventually(lambda: flooding.close_code)
        assert visitor.socket.ping().wait(60)


def test_another_page_in_the_browser_cannot_connect_even_with_the_token(gate):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    connects = """([url, protocol]) => new Promise((done) => {
        const socket = new WebSocket(url, protocol);
        socket.onopen = () => done(true);
        socket.onerror = () => done(false);
    })"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other, chromium() as browser:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with visit(browser, f"http://127.0.0.1:{other.server_port}/", within="http://127.0.0.1:") as seen:
            url = gate.address.replace("http:", "ws:")
            assert seen.page.evaluate(connects, [url, UPGRADE["Sec-WebSocket-Protocol"]]) is False
            with seen.page.expect_response(gate.address) as linked:
                seen.page.evaluate("(url) => { location = url }", gate.address)
            assert linked.value.status == 403 and seen.blocked == []
        other.shutdown()
