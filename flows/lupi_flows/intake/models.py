"""Opening a saved model for use on a table, and saying where results came from."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from lupi_catalogs import IMAGING_DEFINITIONS, CatalogError, Recipe, Table, View
from lupi_core.model.labeller import Labeller
from lupi_core.storage import ModelFileError, model_from_bytes, model_to_bytes
from lupi_flows.cluster.fingerprint import versions
from lupi_flows.errors import LupiError, explain

PREDICTIONS_FORMAT = 2
_SURVEY_ID_DIGITS = 9


class OpenModel(NamedTuple):
    """A model as it was at one moment, whatever has happened to its file since."""

    labeller: Labeller
    recipe: Recipe
    sha256: str
    paths: list[str]  # its file, if it came from one


def model_file(path: str | Path) -> Path:
    """Find the model that a path names: a file, or the model.lupi in a folder."""
    path = Path(path).expanduser()
    file = path / "model.lupi" if path.is_dir() else path
    if not file.exists():
        fault = "holds no model.lupi" if path.is_dir() else "does not exist"
        raise LupiError(f"{path} {fault}; give the folder that `lupi train` wrote, or a model file")
    return file


def open_model(model: Any) -> OpenModel:
    """Take a `Labeller`, or read one once from a file or a trained folder."""
    if isinstance(model, OpenModel):
        return model
    paths, name = [], "the model"
    try:
        if isinstance(model, Labeller):
            content = model_to_bytes(model)
        elif isinstance(model, str | Path):
            paths = [str(model_file(model))]
            name, content = paths[0], Path(paths[0]).read_bytes()
        else:
            kind = type(model).__name__
            hint = "; give its .model" if kind == "Result" else ""
            raise LupiError(f"a model is a Labeller or a path, not a {kind}{hint}")
        labeller = model_from_bytes(content, name)
    except ModelFileError as error:
        raise LupiError(str(error)) from None
    if not isinstance(labeller, Labeller) or "cleaning" not in labeller.origin:
        raise LupiError(
            f"{name} holds a bare {type(labeller).__name__}, which knows no recipe; use the "
            "model.lupi of `lupi train`, or open this one with lupi_core.load_model"
        )
    try:
        recipe = _recipe_of(labeller)
    except ValidationError as error:
        raise LupiError(f"{name} has a damaged recipe: {explain(error)}") from None
    return OpenModel(labeller, recipe, hashlib.sha256(content).hexdigest(), paths)


def _recipe_of(model: Labeller) -> Recipe:
    origin = model.origin
    # Format 1 had no recipe, and always derived the SDSS features that a table lacked.
    format_1 = {"label": origin["label"], "id": origin["id"], "derive": IMAGING_DEFINITIONS}
    own = {"features": model.features, "cleaning": origin["cleaning"]}
    return Recipe.model_validate(origin.get("recipe", format_1) | own)


def find_features(model: Labeller, view: View) -> list[str]:
    """Add a model's features to a view of a table, and give them as it spells them."""
    found: dict[str, str] = {}
    for name in model.features:
        try:
            column = view.add(name)
        except CatalogError as error:
            hint = "" if "--define" in str(error) else f" To rename one, add --define {name}=NAME"
            raise LupiError(f"the model needs {name}: {error}{hint}") from None
        if found.setdefault(column, name) != name:
            raise LupiError(
                f"the model needs {found[column]} and {name}, but there is only {column}"
            )
    return list(found)


def is_training_file(model: Labeller, table: Table) -> bool:
    """Tell by its name. Those of a catalogue's folder, or of a table in memory, say nothing."""
    name = table_name(table)
    return name == model.origin["table"] and bool(Path(name).suffix)


def can_trust_ids(model: Labeller, table: Table) -> bool:
    """Tell whether an ID that a table shares with the training rows is more than chance."""
    return _has_survey_ids(model) or is_training_file(model, table)


def _has_survey_ids(model: Labeller) -> bool:
    """Tell whether the IDs that a model keeps are too long for another table to share by chance."""
    if model.trained_ids is None or not len(model.trained_ids):
        return False
    typical = model.trained_ids[len(model.trained_ids) // 2].item()
    return sum(map(str.isdigit, str(typical))) >= _SURVEY_ID_DIGITS


def stored_ids(ids: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Give IDs as a model keeps them: sorted, and each once."""
    return np.unique(_comparable(ids.drop_null(), pa.types.is_signed_integer(ids.type)))


def among_ids(ids: pa.Array | pa.ChunkedArray, stored: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the IDs that are among those stored. Either may be integers or text."""
    if not len(stored):
        return np.zeros(len(ids), dtype=bool)
    as_integers = pa.types.is_signed_integer(ids.type) and stored.dtype.kind == "i"
    if not as_integers and stored.dtype.kind == "i":
        stored = np.sort(stored.astype("S"))
    keys = _comparable(ids, as_integers)
    found = stored[np.searchsorted(stored, keys).clip(max=len(stored) - 1)] == keys
    return np.asarray(found & ids.is_valid().to_numpy(zero_copy_only=False))


def _comparable(ids: Any, as_integers: bool) -> NDArray[Any]:
    if as_integers:
        return np.asarray(ids.fill_null(0).to_numpy(), dtype=np.int64)
    text = ids.cast(pa.string()).fill_null("").cast(pa.binary())
    return np.asarray(text.to_numpy(zero_copy_only=False), dtype="S")


def table_name(table: Table) -> str:
    return Path(table.source).name


def paths_of(table: Table) -> list[str]:
    """What no run may write: a table's file or folder, and any files that it links to."""
    links = [file for file in table.files[1:] if Path(file).is_symlink()]
    return [table.source, table.files[0], *links] if table.files else []


def surveys_of(table: Table) -> list[str]:
    """Name the surveys behind a catalogue that lupi built from the real archive."""
    built = table.roles is not None and table.roles.id == "dr7objid" and "nvote" in table.columns
    return ["galaxy-zoo", "sdss-dr7", "mpa-jhu"] if built and not table.simulated else []


def provenance(variant: str, table: str, simulated: bool, **more: str) -> dict[str, Any]:
    """What every table of predictions notes about itself."""
    return {
        "format_version": PREDICTIONS_FORMAT,
        "simulated": simulated,
        "variant": variant,
        **more,
        "lupi_version": versions()["lupi"],
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": table,
    }
