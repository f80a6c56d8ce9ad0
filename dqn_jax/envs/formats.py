"""Maze text in the formats that users bring, as a `Layout`."""

import csv
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dqn_jax.envs.layout import (
    FLOOR,
    GOAL,
    PIT,
    START,
    WALL,
    Layout,
    characters,
    check_size,
    join_rows,
)
from dqn_jax.errors import InputError, suggest

KINDS = {"wall": WALL, "floor": FLOOR, "start": START, "goal": GOAL, "pit": PIT}
MARKERS = {"S": START, "G": GOAL, "X": PIT}
BLOCK = {"#": WALL, ".": FLOOR, " ": FLOOR} | MARKERS
LAKE = {"S": START, "F": FLOOR, "H": PIT, "G": GOAL}
# Water cannot be entered from ground, so to a walker it is a wall.
MOVINGAI = dict.fromkeys(".GS", FLOOR) | dict.fromkeys("@OTW", WALL)
NUMBERS = {"0": FLOOR, "1": WALL, "#": WALL, ".": FLOOR} | MARKERS

Legend = dict[str, str]  # from a file's symbol to one of the layout's characters


class Text(NamedTuple):
    lines: list[str]  # without trailing spaces
    first: int  # the number of the first of them in the file
    size: tuple[int, int] | None  # rows and columns, where a header gives them
    saved: list[str]  # the whole file's lines, with every space

    def after(self, count: int) -> "Text":
        """Without `count` lines, and the blank lines that follow them."""
        while count < len(self.lines) and not self.lines[count]:
            count += 1
        return self._replace(lines=self.lines[count:], first=self.first + count)


def parse(
    text: str, format: str | None = None, legend: str | Mapping[str, str] | None = None
) -> Layout:
    """The layout that `text` draws. Without `format`, the content tells it."""
    if format is not None and format not in READERS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(READERS)}")
    symbols = parse_legend(legend or {})
    body = Text(
        [line.rstrip() for line in text.rstrip().split("\n")], 1, None, text.split("\n")
    ).after(0)
    header = body.lines and re.fullmatch(r"\s*(\d{1,9})[\s,;x]+(\d{1,9})[,;]*", body.lines[0])
    if header and max(size := (int(header[1]), int(header[2]))) > 1:  # "0 1" is a row of a grid
        check_size(*size)
        body = body.after(1)._replace(size=size)
    if not body.lines:
        raise InputError("the file is empty: it holds no grid")
    return READERS[format or _detect(body.lines, symbols)](body, symbols)


def parse_legend(legend: str | Mapping[str, str]) -> Legend:
    """From "wall=%,start=P", or a mapping like it."""
    pairs: Any = legend.items() if isinstance(legend, Mapping) else []
    if isinstance(legend, str):
        pairs = [part.partition("=")[::2] for part in re.split(r"[,;\s]\s*(?=\w+=)", legend)]
    symbols: Legend = {}
    for kind, named in pairs:
        if kind not in KINDS or not named:
            raise InputError(
                f"the legend's {kind!r} is not of the form KIND=CHARACTERS, with a kind among "
                f"{', '.join(KINDS)}.{'' if kind in KINDS else suggest(kind, KINDS)}"
            )
        for symbol in [named] if re.fullmatch(r"-?\d+", named) else [named, *named]:
            if symbols.setdefault(symbol, KINDS[kind]) != KINDS[kind]:
                raise InputError(f"the legend gives {symbol!r} two meanings")
    return symbols


def from_array(grid: Any, legend: str | Mapping[str, str] | None = None) -> Layout:
    """A 0/1 array, top row first, in which 1 is a wall."""
    grid = np.asarray(grid)
    if grid.ndim != 2 or not grid.size:
        raise InputError(f"a maze array has rows and columns, not the shape {grid.shape}")
    check_size(*grid.shape)
    grid = grid.astype(np.uint8) if grid.dtype == bool else grid
    return Layout(
        _translate(grid, NUMBERS, parse_legend(legend or {}), lambda r, c: (r + 1, c + 1))
    )


def _detect(lines: list[str], legend: Legend) -> str:
    top, used = lines[0].strip(), set("".join(lines[:64]).upper())
    if re.match(r"(type|height|width)\s", top, re.IGNORECASE):
        return "movingai"
    if re.fullmatch(r"[+o]([- ]{1,3}[+o])+", top, re.IGNORECASE) and "-" in set(top) - set(legend):
        return "thin"
    named = {symbol.upper() for symbol in legend}
    if (used - named) & set(",;\t") or (used & set("01") and "#" not in used):
        return "csv"
    if used & set("FH") - named and not used & set("#."):
        return "lake"
    # A space or a blank line is floor, so a drawing that was only spaced out would be another maze.
    if len(lines) > 3 and not any(lines[1::2]):
        raise InputError("every second line is blank; remove them, or give --format block")
    marked = {n for line in lines[:64] for n, symbol in enumerate(line) if symbol != " "}
    if len(top.split()) > 2 and np.gcd.reduce(np.diff(sorted(marked))) > 1:
        raise InputError(
            "blank columns stand between all the squares; remove them, or give --format block"
        )
    indents = [len(line) - len(line.lstrip()) for line in lines]
    if (
        len(lines) > 2
        and sum(map(bool, indents)) == 1
        and len({len(x.strip()) for x in lines}) == 1
    ):
        raise InputError(
            f"only row {np.argmax(indents) + 1} of the grid begins with a space; remove it, or "
            "give --format block"
        )
    return "block"


def _block(text: Text, legend: Legend) -> Layout:
    dotted = legend.get(".", FLOOR) == FLOOR and any("." in line for line in text.lines)
    dotted = dotted and not any(" " in line.strip() for line in text.lines)
    walls = {symbol for symbol, kind in (BLOCK | legend).items() if kind == WALL}
    walled = all(line[-1:] in walls for line in text.lines)
    boxed = walled and all(line.lstrip()[0] in walls for line in text.lines)
    boxed = boxed and len(set(map(len, text.lines))) == 1
    if (dotted or boxed) and _even_indent(text.lines):  # the indent is no part of the maze
        return Layout(_letters(text, BLOCK, legend))
    text = text if walled else _with_saved_spaces(text)
    columns = max(map(len, text.lines))
    if text.size and not walled:  # the last columns may have been spaces, and stripped
        columns = max(columns, text.size[1])
    check_size(len(text.lines), columns)
    grid = _rectangle(text, [line.ljust(columns) for line in text.lines])
    return Layout(_translate(characters(grid), BLOCK, legend, lambda r, c: (text.first + r, c + 1)))


def _with_saved_spaces(text: Text) -> Text:
    """Where spaces fill the grid out to an exact rectangle, those at its edges are floor too."""
    top, bottom = text.first - 1, text.first - 1 + len(text.lines)
    blank = " " * len(text.saved[top])
    if any(len(line) != len(blank) for line in text.saved[top:bottom]):
        return text
    while top and text.saved[top - 1] == blank:
        top -= 1
    while text.saved[bottom : bottom + 1] == [blank]:
        bottom += 1
    return text._replace(lines=text.saved[top:bottom], first=top + 1)


def _even_indent(lines: list[str]) -> bool:
    return len({len(line) - len(line.lstrip()) for line in lines if line}) == 1


def _lake(text: Text, legend: Legend) -> Layout:
    packed = text._replace(lines=[line.replace(" ", "") for line in text.lines])
    return Layout(_letters(packed, LAKE, legend), pit_reward=0.0)


def _movingai(text: Text, legend: Legend) -> Layout:
    end = next((n for n, line in enumerate(text.lines[:8]) if line.strip().lower() == "map"), 0)
    header = dict(re.findall(r"(\w+)[ \t]+(\d{1,9})$", "\n".join(text.lines[:end]).lower(), re.M))
    if not {"height", "width"} <= header.keys():
        raise InputError("a MovingAI header has the lines type, height N, width N and map")
    size = int(header["height"]), int(header["width"])
    check_size(*size)
    return Layout(_letters(text.after(end + 1)._replace(size=size), MOVINGAI, legend))


def _csv(text: Text, legend: Legend) -> Layout:
    delimiter = next((mark for mark in ";\t," if mark in text.lines[0]), " ")
    lines = [line.strip(" ") for line in text.lines]
    check_size(len(lines), lines[0].count(delimiter) if delimiter != " " else len(lines[0].split()))
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    if all(len(row) <= 1 for row in rows) and len(lines[0]) > 1:  # digits with nothing between
        return Layout(_letters(text, NUMBERS, legend))
    for row in rows:  # spreadsheets save empty cells past the grid
        while row and not row[-1].strip():
            row.pop()
    numbers = [text.first + n for n, row in enumerate(rows) if row]
    grid = np.array(_rectangle(text, [row for row in rows if row], numbers), object)
    return Layout(_translate(grid, NUMBERS, legend, lambda r, c: (numbers[r], c + 1)))


def _thin(text: Text, legend: Legend) -> Layout:
    lines = textwrap.dedent("\n".join(text.lines)).split("\n")
    indent = len(text.lines[0]) - len(lines[0])
    posts = [match.start() for match in re.finditer("[+oO]", lines[0])]
    if len(lines) % 2 == 0 or len(lines) < 3 or len(set(np.diff(posts))) != 1 or posts[0]:
        raise InputError(
            "a thin-wall maze begins and ends with a line of evenly spaced posts, with a line of "
            "cells between each two"
        )
    step, width, shape = posts[1], posts[-1] + 1, (len(lines) // 2, len(posts) - 1)
    _check_header(text, shape)
    for number, line in enumerate(lines):
        if len(line) > width:
            raise InputError(f"line {text.first + number} runs past the last post of the top line")
    grid = characters([line.ljust(width) for line in lines])

    def read(rows: slice, columns: np.ndarray, table: Legend, legend: Legend) -> np.ndarray:
        def where(row: int, column: int) -> tuple[int, int]:
            return text.first + rows.start + 2 * row, indent + columns[column] + 1

        return characters(_translate(grid[rows][:, columns], table, legend, where))

    between, across = np.flatnonzero(np.arange(width) % step), np.arange(0, width, step)
    post_lines, cell_lines = slice(0, None, 2), slice(1, None, 2)
    read(post_lines, across, dict.fromkeys("+O-|. ", FLOOR), {})
    flat = read(post_lines, between, {"-": WALL, " ": FLOOR}, {}) == WALL
    flat = flat.reshape(-1, shape[1], step - 1).any(-1)
    upright = read(cell_lines, across, {"|": WALL, " ": FLOOR}, {}) == WALL
    inside = read(cell_lines, between, BLOCK, legend).reshape(*shape, step - 1)
    cells = np.take_along_axis(inside, (inside != FLOOR).argmax(-1)[..., None], -1)[..., 0]
    blocked = flat[:-1] * 1 + upright[:, 1:] * 2 + upright[:, :-1] * 4 + flat[1:] * 8
    return Layout(join_rows(cells), join_rows(np.array(list("0123456789abcdef"))[blocked]))


def _letters(text: Text, table: Legend, legend: Legend) -> tuple[str, ...]:
    """A grid of one character a square, without the spaces around its lines."""
    grid = characters(_rectangle(text, [line.strip() for line in text.lines]))
    indent = len(text.lines[0]) - len(text.lines[0].lstrip())
    return _translate(grid, table, legend, lambda r, c: (text.first + r, indent + c + 1))


def _rectangle(text: Text, rows: list[Any], numbers: list[int] | None = None) -> list[Any]:
    if not rows:
        raise InputError("the file is empty: it holds no grid")
    for place, row in enumerate(rows):
        if len(row) != len(rows[0]):
            first, line = (numbers[n] if numbers else text.first + n for n in (0, place))
            raise InputError(
                f"line {line} has {len(row)} squares, but line {first} has {len(rows[0])}; the "
                "file must hold one rectangular grid and nothing else"
            )
    _check_header(text, (len(rows), len(rows[0])))
    return rows


def _check_header(text: Text, shape: tuple[int, int]) -> None:
    check_size(*shape)
    if text.size and text.size != shape:
        raise InputError(
            f"the header says {text.size[0]} rows and {text.size[1]} columns, but the grid has "
            f"{shape[0]} rows and {shape[1]} columns"
        )


def _translate(
    grid: np.ndarray, table: Legend, legend: Legend, where: Callable[[int, int], tuple[int, int]]
) -> tuple[str, ...]:
    """Each symbol as its meaning. The legend comes first, and the case of a letter last."""
    meanings = table | {symbol.upper(): kind for symbol, kind in legend.items()}
    meanings |= {symbol: kind for symbol, kind in table.items() if symbol.isalpha()} | legend
    symbols = grid.ravel().tolist()
    known = {}
    for symbol in set(symbols):
        word = str(symbol).strip() or str(symbol)[:1]
        word = re.sub(r"^(-?\d+)([.,]0*)?([eE][+-]?0+)?$", r"\1", word)  # 1.0 is 1
        known[symbol] = meanings.get(word) or meanings.get(word.upper(), "?")
    result = "".join(map(known.__getitem__, symbols))
    if (place := result.find("?")) >= 0:
        line, column = where(*divmod(place, grid.shape[1]))
        if not str(symbols[place]).strip():
            raise InputError(f"the square at line {line}, column {column} is blank; fill it in")
        raise InputError(
            f"unknown character {symbols[place]!r} at line {line}, column {column}; say what it "
            f"means with --legend, such as --legend 'wall={str(symbols[place]).strip()}' "
            f"(the kinds are {', '.join(KINDS)})"
        )
    return tuple(result[n : n + grid.shape[1]] for n in range(0, len(result), grid.shape[1]))


READERS = {"block": _block, "lake": _lake, "movingai": _movingai, "csv": _csv, "thin": _thin}
