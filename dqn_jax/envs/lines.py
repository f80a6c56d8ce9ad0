"""The lines of a maze file that hold its grid."""

import re
from collections.abc import Sequence, Sized
from typing import NamedTuple

import numpy as np

from dqn_jax.envs.layout import check_size
from dqn_jax.errors import InputError


class Text(NamedTuple):
    lines: list[str]  # without trailing spaces
    first: int  # the place of the first of them in the file, from 0
    size: tuple[int, int] | None  # rows and columns, where a header gives them
    saved: list[str]  # the whole file's lines, with every space

    @classmethod
    def of(cls, text: str, has_header: bool = True) -> "Text":
        check_size(text.count("\n") // 2, 1)
        lines = [line.rstrip() for line in text.rstrip().split("\n")]
        body = cls(lines, 0, None, text.split("\n")).after(0)
        header = body.lines and re.fullmatch(r"\s*(\d{1,9})[\s,;x]+(\d{1,9})[,;]*", body.lines[0])
        # "0 1" is a row of a grid.
        if has_header and header and max(size := (int(header[1]), int(header[2]))) > 1:
            check_size(*size)
            body = body.after(1)._replace(size=size)
        if not body.lines:
            raise InputError("the file is empty: it holds no grid")
        return body

    def after(self, count: int) -> "Text":
        """Without `count` lines, and the blank lines that follow them."""
        while count < len(self.lines) and not self.lines[count]:
            count += 1
        return self._replace(lines=self.lines[count:], first=self.first + count)

    def with_rows_of(self, blank: str) -> "Text":
        """With the trailing `blank`s, and the lines of nothing else, that fill out a rectangle."""
        top, bottom = self.first, self.first + len(self.lines)
        size = len if blank == " " else lambda line: line.count(blank)
        if len(widths := {size(line) for line in self.saved[top:bottom]}) > 1:
            return self
        empty = blank * widths.pop()
        while top and self.saved[top - 1] == empty:
            top -= 1
        while self.saved[bottom : bottom + 1] == [empty]:
            bottom += 1
        return self._replace(lines=self.saved[top:bottom], first=top)

    def place(self, row: int, column: int) -> str:
        return f"line {self.first + row + 1}, column {column + 1}"

    def rectangle[Line: Sized](
        self, rows: list[Line], numbers: np.ndarray | None = None
    ) -> list[Line]:
        """`rows`, if they are equally long. `numbers` are their places among `lines`."""
        if not rows or not len(rows[0]):
            raise InputError("the file is empty: it holds no grid")
        for place, row in enumerate(rows):
            if len(row) != len(rows[0]):
                first, line = (
                    self.first + 1 + (n if numbers is None else numbers[n]) for n in (0, place)
                )
                raise InputError(
                    f"line {line} has {len(row)} squares, but line {first} has {len(rows[0])}; the "
                    "file must hold one rectangular grid and nothing else"
                )
        self.check_header((len(rows), len(rows[0])))
        return rows

    def check_header(self, shape: Sequence[int]) -> None:
        check_size(*shape)
        if self.size and self.size != tuple(shape):
            raise InputError(
                f"the header says {self.size[0]} rows and {self.size[1]} columns, but the grid has "
                f"{shape[0]} rows and {shape[1]} columns"
            )
