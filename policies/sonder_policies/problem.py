"""Where a learner trains: the environment and its frozen agents, as plain data."""

from functools import cached_property

from sonder_envs.games.description import describe
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import PELLET
from sonder_envs.inputs import Settings
from sonder_envs.task import Array, Task, Worlds


class Problem(Settings):
    name: str
    text: str
    """The game file."""

    @cached_property
    def game(self) -> Game:
        return Game(self.text, self.name)

    @cached_property
    def task(self) -> Task:
        return describe(self.game)

    def worlds(self, keys: Array) -> Worlds:
        from sonder_envs.games.worlds import GameWorlds

        return GameWorlds(self.game, keys)

    def true_rewards(self, seat: int) -> dict[str, float]:
        """For `oracle`, and for scoring an inference. No other method may read them."""
        return {str(event): reward for event, reward in self.game.agents[seat].rewards.items()}

    def given_analogy(self, seat: int) -> tuple[dict[int, int], bool]:
        """For `b-vis` and `b-invis`: the kinds that swap, and whether the status flips."""
        own, its = PELLET + self.game.learner, PELLET + seat
        return {own: its, its: own}, self.game.effect == "power"
