"""A command that serves the page, and a visitor who speaks viser's messages with no browser."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

viser = pytest.importorskip("viser")

import msgspec  # noqa: E402
import zstandard  # noqa: E402
from websockets.sync.client import connect  # noqa: E402

PATIENCE = 120


@contextmanager
def command(*arguments):
    """Yields the process and the address that it printed."""
    words = [sys.executable, "-m", "armbridge", *map(str, arguments), "--web"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (found := re.search(r"http://\S+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, found[0]
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
            process.wait(PATIENCE)


def eventually(probe):
    """The first result that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def open_socket(address, **options):
    protocols = [f"viser-v{viser.__version__}"]
    url = address.replace("http:", "ws:")
    return connect(url, subprotocols=protocols, proxy=None, max_size=None, max_queue=None, **options)


class Visitor:
    """`controls` has the properties of each, by its id, and `messages` all that was sent."""

    def __init__(self, address):
        self.socket, self.controls, self.messages = open_socket(address), {}, []
        self.until(lambda: any(each["type"] == "ReplayDoneMessage" for each in self.messages))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()

    def until(self, probe):
        deadline = time.monotonic() + PATIENCE
        while not (result := probe()):
            self._take(self.socket.recv(deadline - time.monotonic()))
        return result

    def send(self, kind, **fields):
        self.socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def find(self, label):
        return next((uuid for uuid, props in self.controls.items() if props.get("label") == label), None)

    def use(self, label, value=True):
        self.send("GuiUpdateMessage", uuid=self.until(lambda: self.find(label)), updates={"value": value})

    def drag(self, point):
        fields = {"name": "/handle", "wxyz": (1, 0, 0, 0), "position": [float(each) for each in point]}
        self.send("TransformControlsUpdateMessage", **fields)

    @property
    def html(self):
        return " ".join(props.get("content", "") for props in self.controls.values())

    @property
    def text(self):
        return " ".join(re.sub("<[^>]*>", " ", self.html).split())

    def reads(self, pattern):
        return self.until(lambda: re.search(pattern, self.text))

    def hand(self):
        return [float(each) for each in self.reads(r"Hand (\S+), (\S+), (\S+) m").groups()]

    def _take(self, data):
        size, packed = (int.from_bytes(data[at : at + 8], "little") for at in (0, 8))
        for message in msgspec.msgpack.decode(zstandard.decompress(data[16 : 16 + packed], size))["messages"]:
            self.messages.append(message)
            if message["type"] == "GuiRemoveMessage":
                self.controls.pop(message["uuid"], None)
            elif message["type"].startswith("Gui") and "uuid" in message:
                self.controls.setdefault(message["uuid"], {}).update(
                    message.get("props") or message.get("updates", {})
                )
