import random

import numpy as np
import pytest

from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_envs.mazes.settings import MazeSettings, built_in_mazes, resolve_maze

DRAWING = "#####\n#S.a#\n#.#.#\n#..G#\n#####\n"
MAP = "type octile\nheight 3\nwidth 4\nmap\n.G@.\nS.T.\n....\n"
SCEN = "version 1\n0\tmaps/m.map\t4\t3\t0\t1\t3\t0\t5.8\n0\tmaps/m.map\t4\t3\t1\t2\t1\t2\t0\n"
SAMPLES = {"m.txt": DRAWING, "m.map": MAP, "m.scen": SCEN}


def load(folder, name, changed=None, **settings):
    for file, text in {**SAMPLES, **(changed or {})}.items():
        (folder / file).write_bytes(text.encode())
    given = validate(MazeSettings, {"file": name, **settings}, "test")
    return resolve_maze(given, folder, "test")


def test_the_built_in_mazes_load(tmp_path):
    starts = {name: len(load(tmp_path, name).starts) for name in built_in_mazes()}
    assert starts == {"contrived": 1, "doors": 1, "segmented": 3, "simple": 1}


def test_a_drawing_gives_its_places(tmp_path):
    maze = load(tmp_path, "m.txt").layout()
    assert (maze.starts, maze.goals, maze.doors) == (((1, 1),), ((3, 3),), {"a": ((1, 3),)})
    assert maze.neighbours[0].tolist() == [0, 1, 3, 0]


def test_moving_ai_files_have_x_as_the_column_and_no_starts_in_the_map(tmp_path):
    maze = load(tmp_path, "m.scen").layout()
    assert np.argwhere(maze.walls).tolist() == [[0, 2], [1, 2]]
    assert (maze.starts, maze.goals) == (((1, 0), (2, 1)), ((0, 3),))
    assert maze.neighbours[0].tolist() == [0, 1, 3, 0]  # No border: the edge is a wall.
    assert load(tmp_path, "m.scen", problem_goals="all").goals == ((0, 3), (2, 1))


@pytest.mark.parametrize("name", ["m.txt", "m.scen"])
def test_files_as_people_save_them_load_the_same(tmp_path, name):
    untidy = {
        file: "\ufeff\r\n" + "".join(f"  {line} \t\r\n\r\n" for line in text.splitlines())
        for file, text in SAMPLES.items()
    }
    assert load(tmp_path, name, untidy) == load(tmp_path, name)


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("m.txt", "S..\n...", {}, "has no goal"),
        ("m.txt", "G..", {}, "has no start"),
        ("m.txt", "\n", {}, "the map is empty"),
        ("m.txt", "S#G", {}, "goal at row 0, column 2 cannot be reached from the start at row 0"),
        ("m.txt", "S.\n\n...\n..G", {}, "line 1 has 2 cells, not 3"),
        ("m.txt", "S.\n?G", {}, r"line 2, character 1: unknown symbol '\?'"),
        ("m.txt", "S" + "." * 1023 + "G", {}, "over the limit of 1024"),
        ("m.txt", "S" * 257 + "G", {}, "257 starts are over the limit"),
        ("m.txt", DRAWING, {"starts": [(2, 2)]}, "start at row 2, column 2 is in a wall"),
        ("m.txt", DRAWING, {"goals": [(-1, 2)]}, "goal at row -1, column 2 is outside"),
        ("m.txt", DRAWING, {"goals": [(1, 3)]}, "row 1, column 3 is door 'a'"),
        ("m.txt", DRAWING, {"max_steps": 3}, "4 steps from a goal.*raise maze.max_steps"),
        ("m.txt", DRAWING, {"doors": [{"at": 0, "shut": ["z"]}]}, "no door 'z'"),
        ("m.txt", "SaG", {"doors": [{"at": 5, "shut": ["a"]}]}, "while a is shut"),
        ("m.map", MAP, {}, "has no start"),
        ("m.map", MAP[:-5], {}, "ends at line 6 with 2 rows, and its header says 3"),
        ("m.map", MAP[:-3], {}, "line 7 has 2 cells"),
        ("m.map", MAP.replace("width 4", "wide 4"), {}, "line 3 should be 'width NUMBER'"),
        ("m.scen", SCEN.replace("3\t0\t1", "3\t2\t1"), {}, "line 2: the start at row 1, column 2"),
        ("m.scen", SCEN[:-9], {}, "line 3 should hold bucket"),
        ("m.scen", SCEN.replace("\t4\t", "\t5\t"), {}, "line 2 is for another map"),
        ("m.scen", SCEN.replace("m.map", "lost.map"), {}, "lost.map: No such file"),
        ("m.scen", SCEN, {"problems": 3}, "has 2 problems, not 3"),
        ("simpel", "", {}, "did you mean 'simple'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_line_or_cell(tmp_path, name, text, settings, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, name, {name: text} if "." in name else {}, **settings)


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_load_or_are_explained(tmp_path, name):
    pieces = [*"#.SGa@T09-\n\t \0é²\u2028/\\", "9" * 5000, "map\n", "version 1\n"]
    rng, loaded = random.Random(0), 0
    for _ in range(300):
        text = SAMPLES[name]
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 1, 1, 9]) :]
        try:
            load(tmp_path, "m.txt" if name == "m.txt" else "m.scen", {name: text})
        except InputError:
            continue
        loaded += 1
    assert 0 < loaded < 300
