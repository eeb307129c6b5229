import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armbridge.workflows.reports.charts import Series, extremes, path_chart, time_chart
from armbridge.workflows.reports.page import bullets, card, code, page, paragraph, section, table


def test_text_stays_text_in_every_block():
    text, x = '"><script>alert(1)</script>', np.arange(3.0)
    series = [Series(text, x, x)]
    charts = time_chart(text, series, text), path_chart(text, series, text, text)
    blocks = paragraph(text), bullets([text]), code(text), card(text), table([text], [[text]])
    html = page(text, text, section(text, *blocks, *charts))
    assert html.count("<script") == page("", "").count("<script") == 1 and "&lt;script&gt;" in html


def test_a_table_sets_numbers_to_the_right_and_marks_what_failed():
    html = table(["step", "joint", "value"], [["1", "base", "-"], ["2", "elbow", "0.3 N m"]], failed={1})
    assert '<tr><td>1</td><td>base</td><td class="number">-</td></tr>' in html
    assert '<tr class="failed"><td>2</td><td>elbow</td><td class="number">0.3 N m</td></tr>' in html


def test_a_chart_of_a_million_points_is_no_heavier_than_one_of_ten_thousand():
    x, y = np.arange(1e6), np.random.default_rng(0).normal(size=10**6)
    long, short = (len(time_chart("noise", [Series("", x[:n], y[:n])], "m")) for n in (10**6, 10**4))
    assert long < 1.15 * short and long < 45_000


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 5000), st.integers(0, 99))
def test_thinning_keeps_both_peaks_and_the_order(count, seed):
    rng = np.random.default_rng(seed)
    x, y = np.cumsum(rng.exponential(size=count) ** 3), rng.normal(size=count)
    y[1:][rng.random(count - 1) < 0.2] = np.nan
    rows = extremes(x, y, 20)
    assert {np.nanargmin(y), np.nanargmax(y)} <= set(rows)
    assert len(rows) <= 62 and (np.diff(rows) > 0).all()


def test_flat_and_absent_values_still_draw():
    x = np.arange(5.0)
    for y in (np.zeros(5), np.full(5, np.nan)):
        assert "nan" not in time_chart("t", [Series("s", x, y)], "m") + path_chart(
            "t", [Series("s", y, y)], "x", "y"
        )


def test_words_in_backticks_are_set_as_code_and_stay_text():
    assert paragraph("Set `<b>` or ` it") == "<p>Set <code>&lt;b&gt;</code> or ` it</p>"
