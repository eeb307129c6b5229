"""An emulator on a pseudo-terminal, served by a thread of the test's own process."""

import threading
from contextlib import contextmanager

from armbridge.sim.emulation.pty_server import PtyServer


@contextmanager
def serving(emulator):
    server, done = PtyServer({"bus": emulator}), threading.Event()
    thread = threading.Thread(target=server.serve, args=(lambda now: not done.is_set(),), daemon=True)
    thread.start()
    try:
        yield server.port
    finally:
        done.set()
        thread.join()
        server.close()
