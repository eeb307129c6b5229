"""The blocks of a report, and the page that holds them: one file, which fetches nothing.

Every function escapes the text that it is given. Only what is already `Html` passes through unchanged.
"""

import re
from base64 import b64encode
from collections.abc import Container, Iterable, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Literal

from armbridge.workflows.results import are_numbers

Tone = Literal["good", "warn", "bad", "plain"]

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{}'"


class Html(str):
    """Markup that is safe as it stands."""


def element(tag: str, *content: object, **attributes: object) -> Html:
    """One HTML or SVG element. In attribute names `_` stands for `-`, and a trailing one is dropped."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for name, value in attributes.items()
    )
    inside = "".join(each if isinstance(each, Html) else _text(each) for each in content)
    return Html(f"<{tag}{pairs}>{inside}</{tag}>")


def page(title: str, subtitle: str, *blocks: Html) -> str:
    """The whole document. Its policy lets no script run but our own, which it names by its hash."""
    style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "page.js")
    )
    policy = _POLICY.format(b64encode(sha256(script.encode()).digest()).decode())
    header = element("header", element("h1", title), element("p", subtitle))
    body = element("body", element("main", header, *blocks), element("script", Html(script), type="module"))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"{element('title', title)}<style>{style}</style></head>\n"
        f"{body}</html>\n"
    )


def section(title: str, *blocks: Html) -> Html:
    return element("section", element("h2", title), *blocks)


def paragraph(text: str) -> Html:
    return element("p", *_with_code(text))


def bullets(items: Iterable[str]) -> Html:
    return element("ul", *(element("li", *_with_code(item)) for item in items))


def code(text: str) -> Html:
    return element("pre", text)


def card(title: str, *blocks: Html, tone: Tone = "plain") -> Html:
    """A box with a coloured edge, for a verdict or a finding."""
    return element("div", element("h3", title), *blocks, class_=f"card {tone}")


def columns(*blocks: Html) -> Html:
    """Blocks side by side, as many as fit."""
    return element("div", *blocks, class_="columns")


def pairs(blocks: Iterable[tuple[Html, Html]]) -> Html:
    """As `columns`, but the two of a pair always stay together."""
    return element("div", *(element("div", *pair, class_="pair") for pair in blocks), class_="pairs")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], failed: Container[int] = ()) -> Html:
    """Columns of numbers are set to the right, but for the first. The rows numbered in `failed` stand out."""
    rows = list(rows)
    numeric = [k > 0 and are_numbers(str(row[k]) for row in rows) for k in range(len(headers))]

    def line(tag: str, cells: Sequence[object], is_failed: bool = False) -> Html:
        set_out = (
            element(tag, cell, class_="number") if is_number else element(tag, cell)
            for cell, is_number in zip(cells, numeric, strict=True)
        )
        return element("tr", *set_out, class_="failed") if is_failed else element("tr", *set_out)

    head = line("th", headers)
    body = (line("td", row, k in failed) for k, row in enumerate(rows))
    return element("div", element("table", element("thead", head), element("tbody", *body)), class_="table")


def _with_code(text: str) -> list[str]:
    """What stands between backticks is set as code."""
    return [element("code", part) if k % 2 else part for k, part in enumerate(re.split("`([^`]+)`", text))]


def _text(value: object) -> str:
    printable = "".join(each if each.isprintable() or each == "\n" else " " for each in str(value))
    return escape(printable)
