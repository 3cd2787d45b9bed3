"""The files that every study leaves.

A study's module of pages has `write_study_files(folder, summary, paths)`, `study_parts(summary)`
for the terminal and notebooks, and `every_figure(summary)` for CSV and pandas.
"""

from pathlib import Path

from sonder.reports.exports import save
from sonder.reports.html import Page
from sonder.runs.folder import CSV, FIGURES, REPORT, TABLES
from sonder.tables import Table


def save_study(folder: Path, page: Page, every_figure: Table) -> None:
    """The page, each of its charts as PDF and of its tables as LaTeX, and the figures as CSV."""
    files: dict[Path, bytes | str] = {folder / REPORT: page.html, folder / CSV: every_figure.csv()}
    for name, exported in ((FIGURES, page.pdfs()), (TABLES, page.latex())):
        files |= {folder / name / file: content for file, content in exported.items()}
    save(files)
