"""Makes a sweep's runs on a Dask cluster, whose workers need this package and none of the scenario's files."""

import functools
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distributed import Client, as_completed

from . import _native


def _hold(content: bytes) -> bytes:
    """Unlike scattered data, a task's result is made again when the workers that held it are lost."""
    return content


def _measure(version: str, source: tuple[str, str, list[str]], paths: list[str], *contents: bytes) -> str:
    if version != _native.__version__:
        raise RuntimeError(f"a worker has Fairlane {_native.__version__}, and the client {version}")
    with tempfile.TemporaryDirectory(prefix="fairlane") as folder:
        moved = {path: Path(folder, str(index)) for index, path in enumerate(paths)}
        for path, content in zip(moved.values(), contents, strict=True):
            path.write_bytes(content)
        return _native.measure(source, moved)


def run_on(client: Client, sweep: _native.Sweep, path: Path, text: str) -> None:
    """Record each pending run as it ends. Dask makes those of a lost worker again."""
    submit: Any = client.submit
    name = uuid.uuid4().hex
    held: dict[str, Any] = {}

    @functools.cache
    def files(settings: tuple[str, ...]) -> Mapping[str, Any]:
        """Each file travels once, and a kernel as its binary."""
        needed = _native.files((path, text, settings))
        for file in needed.keys() - held.keys():
            held[file] = submit(_hold, needed[file] or Path(file).read_bytes(), key=("file-" + name, len(held)))
        return {file: held[file] for file in needed}

    runs = {}
    try:
        for run in sweep.pending():
            settings = sweep.settings(run)
            # The last is the seed.
            own = files(tuple(settings[:-1]))
            arguments = (_native.__version__, (str(path), text, settings), list(own), *own.values())
            runs[submit(_measure, *arguments, key=("run-" + name, run))] = run
        ended: Any = as_completed
        for future in ended(runs):
            try:
                outcome = future.result()
            except Exception as error:
                if client.status != "running":
                    raise
                sweep.fail(runs[future], f"{type(error).__name__}: {error}")
            else:
                sweep.record(runs[future], outcome)
    finally:
        for future in [*runs, *held.values()]:
            future.release()
