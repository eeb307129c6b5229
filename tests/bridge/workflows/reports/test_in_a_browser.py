import numpy as np
import pytest

from armbridge.workflows.reports.charts import Series, path_chart, time_chart
from armbridge.workflows.reports.page import Html, columns, page
from tests.browser import chromium, visit

NAME = '<img src=x onerror="document.title=1"></script>肩'
SINE, SPIKE, OTHER_LOG, CIRCLE = range(4)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    t = np.arange(100_001) * 1e-4
    spike = np.where((t > 7) & (t < 8), np.nan, 0.0)
    spike[43_210] = 7.0
    charts = columns(
        time_chart("sine", [Series(NAME, t, np.sin(t))], "rad", shaded=[(1, 2)]),
        time_chart("spike", [Series("", t[20_000:], spike[20_000:], "red")], "N m"),
        time_chart("other log", [Series("ramp", t[:30_001], t[:30_001])], "m", axis="other"),
        path_chart("circle", [Series("hand", np.cos(t), np.sin(t))], "x", "y"),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(page("Report", NAME, charts, Html("<script>document.title=2</script>")), encoding="utf-8")
    return path.as_uri()


@pytest.fixture
def report(browser, url):
    with visit(browser, url, size=(1000, 900)) as seen:
        yield seen.page
        assert seen.blocked == [] and seen.errors == []


def chart(report, number):
    return report.locator("figure").nth(number)


def pixel(report, number, across, down=0.5):
    """The place on the screen of these shares of a chart's axes."""
    box = chart(report, number).locator("> svg").bounding_box()
    left, top, width, height = map(
        float, chart(report, number).locator("> svg").get_attribute("data-box").split()
    )
    scale = box["width"] / 400
    return box["x"] + scale * (left + across * width), box["y"] + scale * (top + down * height)


def drag(report, start, end):
    report.mouse.move(*start)
    report.mouse.down()
    report.mouse.move(*end)
    report.mouse.up()


def ticks(report, number):
    return [
        float(each)
        for each in chart(report, number).locator(".scales [text-anchor=middle]").all_text_contents()
    ]


def readout(report, number):
    return [each.strip(" s") for each in chart(report, number).locator("output").all_text_contents()]


def test_charts_share_their_time_axis_and_zoom_together(report):
    whole = [0, 2, 4, 6, 8, 10]
    assert ticks(report, SINE) == ticks(report, SPIKE) == whole
    drag(report, pixel(report, SINE, 0.39), pixel(report, SINE, 0.51))
    assert ticks(report, SINE) == ticks(report, SPIKE) == [4, 4.2, 4.4, 4.6, 4.8, 5]
    assert ticks(report, OTHER_LOG)[-1] == 3
    report.keyboard.down("Shift")
    drag(report, pixel(report, SPIKE, 0.75), pixel(report, SPIKE, 0.25))
    report.keyboard.up("Shift")
    assert ticks(report, SINE) == [4.6, 4.8, 5, 5.2, 5.4, 5.6]
    report.mouse.dblclick(*pixel(report, SPIKE, 0.5))
    assert ticks(report, SINE) == whole


def test_the_cursor_reads_every_chart_and_finds_a_spike_of_one_sample(report):
    report.mouse.move(*pixel(report, SPIKE, 0.436, 0.05))
    assert list(map(float, readout(report, SPIKE))) == pytest.approx([4.32, 7.0], abs=0.005)
    assert float(readout(report, SINE)[1]) == pytest.approx(np.sin(4.321), abs=0.001)
    assert readout(report, OTHER_LOG) == ["", ""]
    report.mouse.move(*pixel(report, SINE, 0.75))
    assert readout(report, SPIKE)[1] == "" and readout(report, SINE)[1] != ""


def test_a_path_zooms_and_is_read_with_one_scale_on_both_axes(report):
    drag(report, pixel(report, CIRCLE, 0.5, 0.5), pixel(report, CIRCLE, 0.9, 0.4))
    corners = []
    for share in (0.1, 0.9):
        report.mouse.move(*pixel(report, CIRCLE, share, 1 - share))
        corners.append([float(each) for each in readout(report, CIRCLE)[0].split(",")])
    across, up = np.diff(corners, axis=0)[0]
    assert across / up == pytest.approx(330 / 280, rel=0.02) and up == pytest.approx(
        0.8 * 0.4 * 2.24, rel=0.03
    )


def test_names_stay_text_and_no_script_runs_but_our_own(report):
    report.mouse.move(*pixel(report, SINE, 0.5))
    assert NAME in chart(report, SINE).locator("figcaption").text_content()
    assert report.title() == "Report" and report.locator("img").count() == 0


def test_the_charts_are_whole_without_the_script(browser, url):
    with visit(browser, url, java_script_enabled=False) as seen:
        line = chart(seen.page, SINE).locator(".line").bounding_box()
        left, right = pixel(seen.page, SINE, 0)[0], pixel(seen.page, SINE, 1)[0]
        assert line["x"] + line["width"] / 2 == pytest.approx((left + right) / 2, abs=1)
        assert ticks(seen.page, SINE) == [0, 2, 4, 6, 8, 10]
