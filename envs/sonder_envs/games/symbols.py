"""The vocabulary of the games: cell kinds, actions and events."""

from typing import Literal, get_args

MAX_SIDE = 64
MAX_AGENTS = 8
MAX_VIEW = 15
# Kinds of item and of terrain, together.
MAX_THINGS = 16

# Seat s's pellets are of kind PELLET + s, whoever looks at them. After the last seat's come the
# game's things: its items, and then its terrain.
FLOOR, WALL, AGENT, BUTTON, DOOR, PELLET = range(6)
# Only where moves are simultaneous. There, seat s's owned items take the kind of its pellets.
WATER, DIRT, BEAM, MAX_KINDS = (PELLET + MAX_AGENTS + MAX_THINGS + n for n in range(4))
KINDS = ("floor", "walls", "other agents", "the button", "the door")

ACTIONS = ("east", "south", "west", "north", "stay")
EAST, SOUTH, WEST, NORTH, STAY = range(len(ACTIONS))
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1), (0, 0))
# A game's actions are the five, and then those of these that its parts give it.
MORE_ACTIONS = ("turn-left", "turn-right", "zap", "clean")
TURN_LEFT, TURN_RIGHT = len(ACTIONS), len(ACTIONS) + 1
FACINGS = ("north", "east", "south", "west")
# The cells that lie within two steps of one.
NEAR = [(x, y) for x in range(-2, 3) for y in range(-2, 3) if 0 < abs(x) + abs(y) <= 2]
NEAR_CELLS = len(NEAR)

Event = Literal[
    "own_pellet",
    "others_pellet",
    "pellet_taken",
    "pellet_lost",
    "button",
    "win",
    "harmed",
    "harms",
    "step",
]
EVENTS: tuple[Event, ...] = get_args(Event)
# A move's events are a set of bits, bit i for EVENTS[i]. `step` has none: it is their absence.
OWN_PELLET, OTHERS_PELLET, PELLET_TAKEN, PELLET_LOST, PRESSED, WIN, HARMED, HARMS = (
    1 << bit for bit in range(len(EVENTS) - 1)
)
STEP = EVENTS.index("step")
COMPANY, ZAPS, ZAPPED, CLEANED = "company", "zaps", "zapped", "cleaned"

LEARNER_COLOUR = "red"
OTHER_COLOURS = ("yellow", "blue", "purple", "orange", "cyan", "pink", "white")

# In the order in which items take them. Terrain takes them from the end.
THING_COLOURS = (
    *("green", "purple", "orange", "cyan", "pink", "white", "blue", "olive", "magenta", "peach"),
    *("yellow", "red", "grey", "sand", "teal", "brown"),
)

# The scripts that differ in their regard for the others.
CONDUCTS = ("cooperator", "defector", "turncoat", "harsh-reciprocator", "generous-reciprocator")
SCRIPTS = ("forager", "hunter", "random", "planner", *CONDUCTS)
