"""One versioned file: a zip archive of a JSON description and NumPy arrays, with no pickle."""

import json
import os
import uuid
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from pycqr import encoding
from pycqr.analysis import calibration, effects, evidence, models, shift, weighting
from pycqr.analysis.state import State
from pycqr.design.expressions import unknown_function
from pycqr.design.formulas import PythonFormula
from pycqr.errors import InputError
from pycqr.result import Result

FORMAT = "pycqr fit"
VERSION = 1
_DESCRIPTION = "fit.json"


def save(state: State, path: str | os.PathLike[str], include_data: bool) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` must be a file name, not {type(path).__name__}.")
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir() or destination.is_dir():
        raise InputError(f"Cannot save to {str(path)!r}: give a file name in a folder that exists.")
    temporary = destination.with_name(f".{uuid.uuid4().hex}.pycqr")
    try:
        with temporary.open("xb") as file:
            if destination.exists():  # a private file must stay private
                temporary.chmod(destination.stat().st_mode)
            write(state, file, include_data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)


def write(state: State, file: IO[bytes], include_data: bool) -> None:
    if include_data:
        state = replace(state, rows=state.data)
    elif state.rows is not None:
        _complete(state)
        state = replace(state, rows=None, row_results={})
    arrays: list[Any] = []
    content = encoding.encode(state, arrays)
    with zipfile.ZipFile(file, "w") as archive:
        description = {"format": FORMAT, "version": VERSION, "state": content}
        archive.writestr(
            _DESCRIPTION, json.dumps(description, allow_nan=False), zipfile.ZIP_DEFLATED
        )
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(
    path: str | os.PathLike[str] | IO[bytes],
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Result:
    """Open a fit written by `Result.save`. Nothing in the file is run as code.

    Parameters
    ----------
    functions
        Your own functions that the formula calls, by name, such as `{"dose": dose}`. A function
        that was given as `weights` may be passed as `"weights"`, for `density_ratio`.
    """
    functions = functions or {}
    state = read(path)
    formula = state.design.formula
    if isinstance(formula, PythonFormula):
        for name in sorted(formula.own_functions):
            if not callable(functions.get(name)):
                remedy = f"If it is your own, pass functions={{{name!r}: ...}} to load()."
                raise unknown_function(name, remedy)
            formula.functions[name] = functions[name]
    state.weight_function = functions.get("weights")
    return Result(state)


def read(path: str | os.PathLike[str] | IO[bytes]) -> State:
    file = Path(path).expanduser() if isinstance(path, str | os.PathLike) else path
    try:
        with zipfile.ZipFile(file) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError("it is in another format")
            if description["version"] > VERSION:
                raise InputError(
                    f"{str(path)!r} is in format {description['version']}, newer than this "
                    f"release's {VERSION}. Upgrade pycqr to open it."
                )

            def array(number: int) -> Any:
                with archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            state = encoding.decode(description["state"], array)
            if not isinstance(state, State):
                raise ValueError("it holds no fit")
    except (InputError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except Exception as error:  # damage can surface anywhere in zip, JSON or array decoding
        raise InputError(
            f"{str(path)!r} is not a whole pycqr fit ({error}). It may be truncated; save it again."
        ) from None
    # The device that trained it may not exist here.
    return replace(state, settings=replace(state.settings, device="cpu"))


def _complete(state: State) -> None:
    """Compute what a fit must be able to answer without its rows."""
    levels, errors = state.levels, effects.DEFAULT_ERRORS
    models.curves(state, state.data.source.encoded[:1])
    models.interval_curves(state, state.data.source.encoded[:1])
    for compute in (
        models.training_weights,
        weighting.estimated_ratio,
        weighting.normaliser,
        shift.ranges,
        shift.diagnostics,
        calibration.calibration,
        calibration.source_scores,
    ):
        compute(state)
    if state.has_target:
        shift.unsupported(state)
    effects.effects(state, levels, errors)
    effects.parameters(state, levels, errors)
    evidence.performance(state, levels)
    calibration.population_quantiles(state, levels, 0.95)
