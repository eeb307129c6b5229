"""Headless Chromium, which reaches nothing but the address under test."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

_FLAGS = [
    "--no-sandbox",
    "--disable-background-networking",
    "--enable-unsafe-swiftshader",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Visit:
    """`blocked` lists what the page asked for elsewhere, and `errors` what its scripts raised."""

    page: object
    blocked: list = field(default_factory=list)
    errors: list = field(default_factory=list)


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, *, within=None, size=(1000, 700), **options):
    """Opens `url`. A request is blocked unless it begins with `within`, or else with `url`."""
    context = browser.new_context(viewport={"width": size[0], "height": size[1]}, **options)
    seen, allowed = Visit(context.new_page()), within or url

    def block(route):
        seen.blocked.append(route.request.url)
        route.abort()

    def note_socket(socket):
        if not socket.url.replace("ws:", "http:", 1).startswith(allowed.rstrip("/")):
            seen.blocked.append(socket.url)

    context.route(lambda asked: not asked.startswith((allowed, "blob:", "data:")), block)
    seen.page.on("websocket", note_socket)
    seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
    try:
        seen.page.goto(url)
        yield seen
    finally:
        context.close()
