import pytest

from armbridge import InputError
from armbridge.cli.output import progress, table
from armbridge.outputs import drafted, write_text


def test_a_write_that_fails_half_way_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "arm.toml").write_text("precious")
    with pytest.raises(InputError, match="No space"), drafted(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("arm.toml", "precious")]


def test_a_link_is_written_through_and_stays_a_link(tmp_path):
    (real := tmp_path / "real.toml").write_text("old")
    (link := tmp_path / "link.toml").symlink_to(real)
    write_text(link, "new", force=True)
    assert (link.is_symlink(), real.read_text()) == (True, "new")


def test_a_table_keeps_names_and_numbers_whole_in_80_columns(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    row = ["shoulder_pan_joint", "-0.1234", "0.0012", "0.0001", "123.1234", "0.0123", "0.0001"]
    table(
        ["joint", "ended at", "off target: peak", "rms", "peak torque", "residual", "prediction rms"], [row]
    )
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.split() == row
    assert len(last) <= 80


def test_progress_is_a_bar_on_a_terminal_and_nothing_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")

    def shown():
        with progress("Fitting [a]") as report:
            report(3, 4)
        return capsys.readouterr().err

    assert shown() == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    on_a_terminal = shown()
    assert "Fitting [a]" in on_a_terminal
    assert "75%" in on_a_terminal


def test_a_table_that_is_too_wide_comes_in_parts_that_each_name_the_rows(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    table(["joint", *"abcdef"], [["shoulder", *(f"{k}.234 +/- 0.005" for k in range(6))]])
    rows = [line for line in capsys.readouterr().out.splitlines() if "+/-" in line]
    assert [(row.split()[0], row.count(".234 +/- 0.005")) for row in rows] == [
        ("shoulder", 4),
        ("shoulder", 2),
    ]
