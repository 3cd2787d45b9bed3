from sonder.pages.html import render_page
from sonder.pages.plots import drawing, inline_image, label_log_axis, pdf_bytes


def test_users_text_stays_text_in_a_page(tmp_path, monkeypatch):
    templates = tmp_path / "own_pages" / "templates"
    templates.mkdir(parents=True)
    (templates.parent / "__init__.py").touch()
    (templates / "page.html").write_text(
        '{% extends "base.html" %}{% from "parts.html" import table, picture %}'
        "{% block title %}{{ name }}{% endblock %}"
        "{% block content %}{{ table([name], [[name]]) }}{{ picture('', name) }}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    page = render_page("own_pages", "page.html", name='"><script>')
    assert "<script>" not in page
    assert page.count("&#34;&gt;&lt;script&gt;") == 5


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
