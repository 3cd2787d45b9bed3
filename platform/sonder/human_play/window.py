"""The window: the whole map, the person's own view beside it, and the keyboard."""

import os
from types import TracebackType

import numpy as np

from sonder.human_play.table import Table
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.games.drawing import RGB, draw_things, draw_view, draw_world
from sonder_envs.games.symbols import EAST, NORTH, SOUTH, STAY, WEST

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

NEXT, QUIT = -1, -2
KEYS = {
    **dict.fromkeys([pygame.K_RIGHT, pygame.K_d], EAST),
    **dict.fromkeys([pygame.K_DOWN, pygame.K_s], SOUTH),
    **dict.fromkeys([pygame.K_LEFT, pygame.K_a], WEST),
    **dict.fromkeys([pygame.K_UP, pygame.K_w], NORTH),
    pygame.K_SPACE: STAY,
    **dict.fromkeys([pygame.K_RETURN, pygame.K_KP_ENTER], NEXT),
    **dict.fromkeys([pygame.K_ESCAPE, pygame.K_q], QUIT),
}
MORE_KEYS = {"turn-left": "z", "turn-right": "x", "zap": "f", "clean": "c"}
MAP_PIXELS, VIEW_PIXELS, LARGEST_TILE = 640, 240, 56
MARGIN, LINE, NARROWEST = 16, 26, 620


class Window:
    def __init__(self, table: Table) -> None:
        self.table, game = table, table.game
        width, height, view = game.layout.width, game.layout.height, game.file.view
        self._more = {name: key for name, key in MORE_KEYS.items() if name in game.actions}
        self._keys = KEYS | {ord(key): game.actions.index(name) for name, key in self._more.items()}
        self._tile = min(MAP_PIXELS // max(width, height), LARGEST_TILE)
        self._view_tile = min(VIEW_PIXELS // view, LARGEST_TILE)
        self._view_left = width * self._tile + 2 * MARGIN
        self._legend = draw_things(game, LINE - 4)
        self._legend_top = view * self._view_tile + LINE + 2 * MARGIN
        beside = view * self._view_tile + LINE + (len(self._legend) * LINE + MARGIN) * game.is_rich
        self._text_top = max(height * self._tile, beside) + 2 * MARGIN

    def __enter__(self) -> "Window":
        try:
            pygame.display.init()
        except pygame.error as error:
            raise InputError(f"cannot open a window: {error}") from None
        # Without a display SDL draws to nowhere, and would wait for a key for ever.
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and not os.environ.get("SDL_VIDEODRIVER"):
            pygame.display.quit()
            raise InputError("cannot open a window: there is no display")
        pygame.font.init()
        width = self._view_left + self.table.game.file.view * self._view_tile + MARGIN
        self._screen = pygame.display.set_mode(
            (max(width, NARROWEST), self._text_top + (3 + bool(self._more)) * LINE)
        )
        self._font = pygame.font.Font(None, 24)
        pygame.display.set_caption(f"Sonder: {self.table.game.name}")
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        pygame.quit()

    def next_key(self) -> int:
        """Waits for an action, NEXT or QUIT."""
        while True:
            # Python handles Ctrl-C only between waits.
            event = pygame.event.wait(200)
            if event.type == pygame.QUIT:
                return QUIT
            if event.type == pygame.KEYDOWN and event.key in self._keys:
                return self._keys[event.key]
            if event.type == pygame.WINDOWEXPOSED:
                pygame.display.flip()

    def show(self) -> None:
        table, game = self.table, self.table.game
        seen, side = table.match.observe(table.seat)["observation"], game.file.view
        cells, status = (
            seen[: side * side].reshape(side, side),
            table.match.engine.worlds["status"][0],
        )
        self._screen.fill(RGB["lines"])
        self._paste(draw_world(table.match.engine, tile=self._tile), MARGIN, MARGIN)
        self._write("Your view", self._view_left, MARGIN)
        view = draw_view(game, table.seat, cells, status, self._view_tile)
        self._paste(view, self._view_left, MARGIN + LINE)
        for line, (name, picture) in enumerate(self._legend.items()):
            self._paste(picture, self._view_left, top := self._legend_top + line * LINE)
            self._write(name, self._view_left + LINE + 4, top + 3)
        you = f"You are {game.colours[table.seat]}. Return: {table.score:g}"
        events = ", ".join(event for event in table.events if event != "step")
        keys = "Arrows or WASD move, Space stays, Esc quits."
        if not table.match.is_running:
            keys = "The episode is over. Enter goes on, Esc quits."
        self._write(f"{you}   {events}", MARGIN, self._text_top)
        self._write(keys, MARGIN, self._text_top + LINE)
        more = ", ".join(
            f"{key.upper()}: {name.replace('-', ' ')}" for name, key in self._more.items()
        )
        self._write(more * table.match.is_running, MARGIN, self._text_top + 2 * LINE)
        pygame.display.flip()

    def _paste(self, picture: Array, left: int, top: int) -> None:
        self._screen.blit(pygame.surfarray.make_surface(np.swapaxes(picture, 0, 1)), (left, top))

    def _write(self, text: str, left: int, top: int) -> None:
        self._screen.blit(self._font.render(text, True, RGB["white"]), (left, top))
