from sonder.reports.charts import drawing, inline_image, label_log_axis, pdf_bytes
from sonder.reports.html import render_page
from sonder.reports.tables import Table


def test_users_text_stays_text_in_a_page():
    text = '"><script>'
    table, pictures = Table([text], [[text]]), {text: ""}
    page = render_page(
        "sweep.html", name=text, failed=table, headline=table, others=None, pictures=pictures
    )
    assert "<script>" not in page
    assert page.count("&#34;&gt;&lt;script&gt;") == 8


def test_a_csv_file_keeps_numbers_and_disarms_formulas():
    table = Table(["=a", "b", "c", "d"], [[" @x,y", -0.1, None, ["east"]]])
    assert table.csv().splitlines() == ["'=a,b,c,d", '"\' @x,y",-0.1,,"[""east""]"']


def test_users_text_is_not_read_as_a_formula():
    with drawing(2, 2) as figure:
        axes = figure.subplots()
        axes.semilogy([1, 100], label=r"$\broken{$")
        axes.set_xticks([0, 1], [r"$\broken{$", "b"])
        label_log_axis(axes.yaxis)
        axes.legend()
    assert inline_image(figure).startswith("data:image/png;base64,iVBOR")
    assert pdf_bytes(figure).startswith(b"%PDF")
    assert "10" in [label.get_text() for label in axes.get_yticklabels()]
