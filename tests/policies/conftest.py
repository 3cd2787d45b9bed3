import pytest

from sonder_envs.games.game import load_game
from sonder_policies.problem import Problem


@pytest.fixture(scope="session")
def problem():
    """Builds a built-in game's problem, with replacements in its text."""

    def build(name="adversarial-1", *replacements):
        text = load_game(name).text
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        return Problem(name=name, text=text)

    return build
