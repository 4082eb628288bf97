"""One versioned file: a zip archive of a JSON description and NumPy arrays, with no pickle."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from pycqr.common.fields import Written, require
from pycqr.errors import InputError
from pycqr.fit.state import Fit, RatioFit
from pycqr.storage import format1, format2, format3
from pycqr.storage.format3 import Saved
from pycqr.storage.replacing import replacing

FORMAT = "pycqr fit"
VERSION = 3
_DESCRIPTION = "fit.json"


def save(fit: Saved, path: str | os.PathLike[str], include_data: bool) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` must be a file name, not {type(path).__name__}.")
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir() or destination.is_dir():
        raise InputError(f"Cannot save to {str(path)!r}: give a file name in a folder that exists.")
    with replacing(destination) as file:
        write(fit, file, include_data)


def write(fit: Saved, file: IO[bytes], include_data: bool) -> None:
    arrays: list[Any] = []
    content = _as_json(format3.describe(fit, include_data), arrays)
    description = json.dumps(
        {"format": FORMAT, "version": VERSION, "fit": content}, allow_nan=False
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DESCRIPTION, description, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str] | IO[bytes]) -> Saved:
    file = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    try:
        with zipfile.ZipFile(file) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
            require(description["format"] == FORMAT, "it is in another format")
            if description["version"] > VERSION:
                raise InputError(
                    f"{str(path)!r} is in format {description['version']}, newer than this "
                    f"release's {VERSION}. Upgrade pycqr to open it."
                )

            def read_array(number: int) -> Any:
                with archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            return _built(description, read_array)
    except (InputError, FileNotFoundError, IsADirectoryError, PermissionError, ImportError):
        raise
    except Exception as error:  # damage can surface anywhere in zip, JSON or array decoding
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{str(path)!r} is not a whole pycqr fit ({reason}). It may be damaged; save it again."
        ) from None


def _built(description: dict[str, Any], read_array: Callable[[int], Any]) -> Saved:
    """An old description passes through the reader of each format in turn."""
    version, by_row = description["version"], dict[str, pd.Series]()
    if version == 1:
        node, by_row = format1.convert(description["state"], read_array)
    else:
        node = _from_json(description["fit"], read_array)
    saved = format3.build(format2.convert(node) if version < 3 else node)
    if version < 3 and node["samples"] and isinstance(saved, Fit):
        by_row = format2.weights_of_training(saved)
    if isinstance(saved, RatioFit):
        saved.stored.update(by_row)
    return saved


def _as_json(value: Any, arrays: list[Any]) -> Any:
    """Arrays are appended to `arrays`, and stand in the JSON as their numbers."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict):
        return {name: _as_json(x, arrays) for name, x in value.items()}
    if isinstance(value, list):
        return [_as_json(x, arrays) for x in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(node: Any, read_array: Callable[[int], Any]) -> Any:
    match node:
        case {"array": number}:
            return read_array(number)
        case {"float": text}:
            return float(text)
        case dict():
            return Written({name: _from_json(x, read_array) for name, x in node.items()})
        case list():
            return [_from_json(x, read_array) for x in node]
    return node
