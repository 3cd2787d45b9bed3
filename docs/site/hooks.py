"""The site's pages that are not in docs/: the README, the changelog and each command's help."""

from pathlib import Path

from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter
from typer import Context
from typer.main import get_command

from sonder.cli import app

ROOT = Path(__file__).parents[2]
FROM_THE_ROOT = ("README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE")
CODE_STYLES = {"light": "default", "dark": "github-dark"}


def on_files(files, config):
    contents = {name: (ROOT / name).read_text().replace("](docs/", "](") for name in FROM_THE_ROOT}
    contents |= {"commands.md": commands_page(), "site/code.css": code_style()}
    for name, content in contents.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown, page, **_):
    """On the site, the files of the root lie among those of docs/."""
    for name in FROM_THE_ROOT:
        markdown = markdown.replace(f"../{name}", name)
    return markdown


def commands_page():
    group = get_command(app)
    sections = ["# Commands\n\nEach has a [Python function](api.md) of the same name."]
    for name, command in group.commands.items():
        context = Context(command, info_name=f"sonder {name}", terminal_width=88)
        sections.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(sections)


def code_style():
    return "\n".join(
        rule
        for mode, style in CODE_STYLES.items()
        for rule in HtmlFormatter(style=style).get_token_style_defs(
            f"[data-bs-theme={mode}] .highlight"
        )
    )
