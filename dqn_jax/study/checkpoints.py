"""A run folder's checkpoint/: a file for each finished wave, and the state of the one under way.

Each is written under another name and then renamed, so a kill at any moment leaves whole ones.
Nothing is pickled.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import jax
import numpy as np

from dqn_jax.errors import InputError, reading
from dqn_jax.study import devices

Arrays = dict[str, np.ndarray]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write `path` whole or not at all."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Checkpoints:
    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder = (folder / "checkpoint").absolute()
        self.stamp = {"fingerprint": np.frombuffer(bytes.fromhex(fingerprint), np.uint8)}

    def save_finished(self, wave: Arrays) -> None:
        """`wave["runs"]` numbers the runs; most other arrays have a row for each."""
        if devices.is_leader():
            with replacing(self.folder / f"finished-{wave['runs'][0]}.npz") as file:
                np.savez(file, allow_pickle=False, **wave, **self.stamp)
            self._discard_running()

    def finished(self, *prefixes: str) -> Iterator[Arrays]:
        """Of each finished wave, `runs` and the arrays whose names begin with one of `prefixes`."""
        for path in sorted(self.folder.glob("finished-*.npz")):
            with reading(path), np.load(path) as file:
                self._check(file)
                wave = {name: file[name] for name in file if name.startswith(("runs", *prefixes))}
            yield wave

    def save_running(self, notes: Arrays, carry: Any) -> None:
        """The device state of a wave, with notes that hold at least `runs` and `iteration`."""
        path = self.folder / f"running-{notes['runs'][0]}-{notes['iteration']}"
        if not path.exists():
            state = {str(n): leaf for n, leaf in enumerate(jax.tree.leaves(carry))}
            notes = {name.replace("/", ":"): value for name, value in (notes | self.stamp).items()}
            try:
                _orbax().PyTreeCheckpointer().save(path, {"notes": notes, "state": state})
            except ValueError as error:  # how its storage layer reports a failed write
                raise OSError(f"could not write {path}: {str(error).split(' [')[0]}") from error
        if devices.is_leader():
            self._discard_running(keep=path)

    def running(self, done: set[int]) -> tuple[Arrays, list[np.ndarray]] | None:
        """The notes and the state's leaves of the latest unfinished wave, on the host."""
        names = (re.fullmatch(r"running-(\d+)-(\d+)", path.name) for path in self.folder.iterdir())
        saved = [(int(name[2]), name[0]) for name in names if name and int(name[1]) not in done]
        if not saved:
            return None
        path, orbax = self.folder / max(saved)[1], _orbax()
        try:
            reader = orbax.PyTreeCheckpointer()
            layout = reader.metadata(path).item_metadata.tree
            as_numpy = jax.tree.map(lambda _: orbax.RestoreArgs(restore_type=np.ndarray), layout)
            tree = reader.restore(path, restore_args=as_numpy)
            notes = {name.replace(":", "/"): value for name, value in tree["notes"].items()}
        except Exception as error:  # orbax has no one type for damage
            raise InputError(f"the checkpoint {path} is damaged: {str(error)[:200]}") from error
        self._check(notes)
        return notes, [tree["state"][str(n)] for n in range(len(tree["state"]))]

    def _check(self, saved: Any) -> None:
        if not np.array_equal(saved.get("fingerprint"), self.stamp["fingerprint"]):
            raise InputError(
                "the settings in config.toml have changed since the checkpoint was written; "
                "restore them, or start a new run with: dqn-jax compare config.toml"
            )

    def _discard_running(self, keep: Path | None = None) -> None:
        for path in set(self.folder.glob("running-*")) - {keep}:
            shutil.rmtree(path)


def _orbax() -> Any:
    import orbax.checkpoint  # takes a second, which a short run never has to spend

    return orbax.checkpoint
