"""The parts that every page shares."""

import base64

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from sonder.reports import fonts
from sonder.reports.charts import Picture, dot_plot, draw_interval, drawing, label_log_axis
from sonder.reports.colours import COLOURS, colour_of, styles_of
from sonder.reports.cooperation.charts import knowledge_map
from sonder.reports.html import render_page
from sonder.reports.training.story import about
from sonder.reports.values import in_plain_words
from sonder.runs.columns import column, results_table
from sonder.runs.estimates import estimate
from sonder.tables import Cell, Table
from sonder.training.resolver import resolve
from sonder_envs.mazes.maze import parse_drawing

RESULTS = {
    "a_b": {"harm": estimate([0.5], "harm"), "return/x": estimate([-3, -1])},
    "[50%]": {"harm": estimate([0.25], "harm"), "return/x": estimate([-5, -3])},
}


def page_with(table, picture):
    agent = {"name": "", "decisions": 1, "sentences": [], "sure": "", "stretches": []}
    agents = [agent | {"table": table, "picture": picture}]
    return render_page("values.html", place=table.headers[0], agents=agents, drawn=9)


def test_users_text_stays_text_and_all_that_a_page_shows_is_exported(caplog, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    fonts._families_with.cache_clear()
    text = r'"><script>$\broken{$ 猫'
    with drawing(2, 2) as chart:
        axes = chart.subplots()
        axes.semilogy([1, 100], label=text)
        label_log_axis(axes.yaxis)
        axes.legend()
    table = Table([text], [[text], [Cell(text, link=text)]], title="猫/../x", note=text)
    page = page_with(table, Picture("../猫", chart, text, text))
    svg = base64.b64decode(page.html.partition("base64,")[2].partition('"')[0]).decode()
    assert "<script>" not in page.html + svg
    assert r"&lt;script&gt;$\broken{$ 猫</text>" in svg and ">10</text>" in svg
    assert not caplog.text
    assert page.pdfs()["猫.pdf"].startswith(b"%PDF") and list(page.latex()) == ["猫-x.tex"]
    assert "No font here has 猫" in caplog.text


def test_a_csv_file_keeps_numbers_and_disarms_formulas():
    table = Table(["=a", "b", "c", "d"], [[" @x,y", -0.1, None, ["east"]]])
    assert table.csv().splitlines() == ["'=a,b,c,d", '"\' @x,y",-0.1,,"[""east""]"']


def test_latex_is_escaped_and_has_the_best_in_bold():
    lines = results_table(RESULTS, ["harm", "return/x"]).latex().splitlines()
    assert lines[-4:-2] == [
        r"a\_b & 0.500 & \textbf{$-$2.00 $\pm$ 12.71} \\",
        r"{[}50\%] & \textbf{0.250} & $-$4.00 $\pm$ 12.71 \\",
    ]


def test_a_frame_has_numbers_and_their_bounds():
    frame = results_table(RESULTS, ["harm", "return/x"]).frame().set_index("Run")
    assert frame.loc["a_b", "return/x high"] == RESULTS["a_b"]["return/x"]["high"]
    assert frame["harm"].tolist() == [0.5, 0.25] and frame["harm low"].isna().all()


def test_a_wide_table_loses_no_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    figures = [f"{n}.000 (0.125 to 0.875)" for n in range(12)]
    table = Table(["name", *"abcdefghijkl"], [["row", *figures], ["blank", *[""] * 12]])
    assert max(map(len, str(table).splitlines())) <= 60
    assert all(each in str(table) and each in table.__html__() for each in figures)
    assert table.__html__().count(">row</td>") == 3 == table.latex().count(r"\begin{tabular}")
    assert table.latex().count("blank") == 1 and figures[-1] in table.latex()


@pytest.mark.parametrize(
    ("seeds", "texts"),
    [
        ([[0.1], [-0.01]], ["0.100", "-0.010"]),
        ([[192.26], [-0.004], [0]], ["192.3", "-0.0040", "0.0"]),
        ([[21.1, 21.101]], ["21.101 ± 0.006"]),
        ([[12345.6]], ["12346"]),
    ],
)
def test_digits_suit_the_figures(seeds, texts):
    assert column([estimate(each) for each in seeds]) == texts


def test_a_method_has_its_colour_beside_any_others():
    together = styles_of(["mine:Own", "oracle", "analogy", "analogy", "selfish"])
    assert together[2] == styles_of(["analogy"])[0] != together[3]
    assert together[0].colour == colour_of("mine:Own")
    assert len({style.colour for style in together[1:]}) == 4


def test_a_rate_has_its_whole_axis_and_a_cut_interval_has_a_mark():
    chart = dot_plot([("a", estimate([0.4, 0.41], "win", 1000), "red")], "win")
    assert chart.axes[0].get_xlim() == pytest.approx((0, 1), abs=0.03)
    with drawing(2, 2) as chart:
        draw_interval(chart.subplots(), 0, estimate([1, 3]), "red", limits=(-50, 5))
    assert [(line.get_marker(), *line.get_xdata()) for line in chart.axes[0].lines] == [(">", 5)]


def test_the_map_of_sources_does_not_favour_larger_groups_and_names_its_doors():
    maze = parse_drawing("SaG", "maze")
    sizes = np.bincount(np.arange(10) * 8 // 10)
    equal, led = sizes / 10, (sizes + 0.5 * np.eye(8)[1]) / 10.5
    sources = np.array([equal, led, np.eye(8)[0]])
    axes = knowledge_map(maze, np.zeros(3, bool), sources, 10).axes[0]
    blank, pale, full = np.asarray(axes.images[0].get_array())[0] / 255
    assert blank == pytest.approx([1, 1, 1], abs=0.01)
    assert pale[0] > pale[2] and full == pytest.approx(to_rgb(COLOURS[0]), abs=0.01)
    assert [text.get_text() for text in axes.texts] == ["a"]


def test_plain_words_leave_a_users_names_alone():
    said = in_plain_words(["It avoids harmed and red button."], ["harmed", "button", "red button"])
    assert said == ["It avoids being harmed and red button."]


def test_a_game_is_described_with_what_its_events_mean():
    assert "coin_lost is having one's own taken" in about(resolve("coins", {}).problem)
