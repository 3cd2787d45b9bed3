"""`sonder list`."""

import sonder
from sonder.terminal import show_table


def list_command() -> None:
    """List the built-in games, methods, scenarios and sharing rules."""
    catalogue = sonder.list()
    for heading, entries in (
        (["Game", "sonder train GAME"], catalogue.games),
        (["Method", "--method METHOD"], catalogue.methods),
        (["Scenario", "sonder cooperate SCENARIO"], catalogue.scenarios),
        (["Sharing rule", "--sharing RULE"], catalogue.sharing_rules),
    ):
        show_table(heading, entries.items())
