import pytest

from armbridge_urdf.text import read_text
from tests.arms import pendulum

FORMS = [
    'urdf = "{}.urdf"\n',
    '{{"{}": {{"id": 1}}}}',
    "# {}\nrate = 50\n",
    pendulum().replace("hinge", "{0}"),
]
LATIN = ["a", "épaule", "ÉPAULE", "Prüfstand 20 °C", "µs", "ß", "señal", "N·m", "a." * 40, "-0.0," * 40]
WESTERN = [*LATIN, "€5", "cœur™", "\u201cm²\u201d \u2013 €5"]
ANY = [*WESTERN, "肩関節", "плечо", "τ (N·m)", "→ ✓ ★"]
WORDS = {"utf-16-le": LATIN, "utf-16-be": LATIN, "cp1252": WESTERN}
WORDS |= dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-32"], ANY)


def read(folder, data):
    (folder / "file").write_bytes(data)
    return read_text(folder / "file", most_bytes=10**6)


@pytest.mark.parametrize("encoding", WORDS)
def test_a_short_file_reads_as_it_was_written(tmp_path, encoding):
    for word in WORDS[encoding]:
        for text in (form.format(word) + pad for form in FORMS for pad in ("", "\n")):
            assert read(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "cp1251"])
def test_a_comment_in_another_code_page_spoils_nothing_else(tmp_path, encoding):
    text = pendulum("<!-- плечо, Б -->")
    assert read(tmp_path, text.encode(encoding)).partition("<!--")[0] == text.partition("<!--")[0]


def test_the_bytes_decide_and_not_the_declaration(tmp_path):
    text = pendulum().replace("?>", ' encoding="ISO-8859-1"?>').replace("hinge", "épaule")
    assert read(tmp_path, text.encode()) == text
    assert read(tmp_path, b"") == ""
