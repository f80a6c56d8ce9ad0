import numpy as np
import pytest

import dqn_jax
from dqn_jax import InputError
from dqn_jax.envs.files import load_layout
from dqn_jax.envs.formats import parse

ROWS = ("S.#..", ".#..X", "...G.")
SAMPLES = {
    "block": "S.#..\n.#..X\n...G.\n",
    "spaces": "S #  \n #  X\n   G \n",
    "csv": "S,0,1,0,0\n0,1,0,0,X\n0,0,0,G,0\n",
    "lake": "SFFFF\nFHFFH\nFFFGF\n",
    "thin": "o---o---o---o---o---o\n| G     |            \n"
    "o---o   o   o   o   o\n| S                 |\n"
    "o   o   o   o   o---o\n|               | X |\no---o---o---o---o---o\n",
}
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: f"\n \n{text}\n\n",
    "no final newline": lambda text: text[:-1],
    "stripped": lambda text: "\n".join(line.rstrip() for line in text.split("\n")),
    "a trailing space": lambda text: text.replace("\n", " \n", 1),
    "size line": lambda text: "3 5\n" + text,
    "lower case": str.lower,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " "),
    "comma and space": lambda text: text.replace(",", ", "),
    "floats": lambda text: text.replace("0", "0.0").replace("1", "1.000e+00"),
    "exponents": lambda text: text.replace("0", "0E+00").replace("1", "1.00E+00"),
    "quotes": lambda text: text.replace("0", '"0"'),
}


@pytest.mark.parametrize("name", ["block", "spaces", "csv"])
def test_the_same_maze_in_three_formats(name):
    assert parse(SAMPLES[name]).rows == ROWS


@pytest.mark.parametrize("change", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_as_users_save_it(tmp_path, name, change):
    (path := tmp_path / "maze.txt").write_bytes(SAVED[change](SAMPLES[name]).encode())
    assert load_layout(path) == parse(SAMPLES[name])


def test_a_files_defaults_and_a_lakes_holes(tmp_path):
    (path := tmp_path / "maze").write_text(SAMPLES["block"])
    maze = dqn_jax.load_maze(path)
    assert (maze.slip, maze.living_reward, maze.discount) == (0, 0, 0.99)
    assert (maze.reward.min(), maze.reward.max()) == (-1, 1)
    path.write_text(SAMPLES["lake"])
    assert dqn_jax.load_maze(path).reward.min() == 0


@pytest.mark.parametrize(
    "text",
    [
        "o---o---o---o\n| G     |   |\no---o   o   o\n| S         |\no---o---o---o",
        "+--+--+--+\n|G    |  |\n+--+  +  +\n|S       |\n+--+--+--+",
        "  +-+-+-+\n  |G  | |\n  +-+ + +\n  |S    |\n  +-+-+-+",
    ],
)
def test_thin_walls_are_one_move_a_cell(tmp_path, text):
    (path := tmp_path / "maze").write_text(text)
    maze = dqn_jax.load_maze(path)
    assert dqn_jax.solve(maze).moves.reshape(2, 3).tolist() == [[0, 1, 4], [3, 2, 3]]


def test_spaces_at_the_edges_are_floor_unless_walls_or_dots_say_otherwise():
    assert parse("\n   \nSG \n   \n").rows == ("...", "SG.", "...")
    assert parse("S #  \nG #  \n").rows == ("S.#", "G.#")
    assert parse("  #S #\n  # G#\n").rows == ("#S.#", "#.G#")
    assert parse("  S. \n  .G \n").rows == ("S.", ".G")


def test_movingai_has_no_markers():
    assert parse("type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n").rows == ("...#", "###.")


def test_a_legend_overrides_only_what_it_names():
    assert parse("%P #\n% .X", legend="wall=%,start=P,goal=.").rows == ("#S.#", "#.GX")
    assert parse("1,0\n2,-1", legend="wall=0,floor=1,goal=2,pit=-1").rows == (".#", "GX")
    assert parse("0,1\n10,2", legend="goal=10;start=2").rows == (".#", "GS")
    assert parse("%P .G", legend="wall=% start=P").rows == ("#S..G",)


def test_arrays_and_npy_files(tmp_path):
    grid = np.array([[0, 1, 0], [0, 0, 0]])
    np.save(tmp_path / "maze.npy", grid)
    for source in (grid, grid == 1, grid.astype(float), grid.tolist(), tmp_path / "maze.npy"):
        assert load_layout(source).rows == (".#.", "...")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("\nS..\n.?G", {}, r"'\?' at line 3, column 2.*--legend"),
        ("S,0\n7,G", {}, "'7' at line 2, column 1"),
        ("o---o\n| Q |\no---o", {}, "'Q' at line 2, column 3"),
        ("S..", {}, "no goal"),
        ("S#G", {}, "unreachable"),
        ("SXG", {}, "unreachable"),
        ("S#.", {"goal": (2, 1)}, "on a wall"),
        ("S.G", {"goal": (9, 1)}, "outside"),
        ("S.GS", {}, "2 starts"),
        (" \n\n", {}, "empty"),
        ("2 3\nS.G", {}, "header says 2 rows"),
        ("type octile\nheight 1\nwidth 4\nmap\n...", {}, "header says"),
        ("S...\n..\n...G", {}, "line 2 has 2 squares"),
        ("S,0,0\n0,,G", {}, "line 2, column 2"),
        ("S . .\n# . G", {}, "blank columns"),
        ("S  .  .\n#  .  G", {}, "blank columns"),
        ("# # # #\n# S G #\n#     #", {}, "blank columns"),
        ("S.#G\n ..#.\n....", {}, "only row 2"),
        ("S.G", {"goal": "1,1"}, "two whole numbers"),
        ("S.G", {"time_limit": -5}, "time_limit"),
        ("type octile\nheight 5000\nwidth 5000\nmap\n", {}, "limit"),
        ("S.G", {"legend": "wal=%"}, "Did you mean 'wall'"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, text, options, cause):
    (path := tmp_path / "maze").write_text(text)
    with pytest.raises(InputError, match=cause):
        dqn_jax.load_maze(path, **options)


def test_other_encodings_and_folders_are_refused(tmp_path):
    (tmp_path / "maze").write_text("S.G", encoding="utf-16")
    for source, cause in ((tmp_path / "maze", "UTF-8"), (tmp_path, "directory"), ("dina", "dyna'")):
        with pytest.raises(InputError, match=cause):
            dqn_jax.load_maze(source)
