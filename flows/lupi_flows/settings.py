"""The whole tree of settings, and reading it from TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any, Self, cast

from pydantic import BaseModel, Field, ValidationError, model_validator

from lupi_catalogs import CatalogSettings, QuerySettings
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError, explain
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.study.settings import StudySettings
from lupi_flows.unattended.settings import ClassifySettings, RefreshSettings

MOST_BYTES, MOST_LEVELS = 1_000_000, 32
# tomllib takes quadratic time and memory over a dotted key, so a long one is found beforehand.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MOST_LEVELS}}}")


class Settings(BaseModel, extra="forbid", hide_input_in_errors=True):
    """Everything that a run of the pipeline can be told.

    Attributes
    ----------
    catalog, query, study, predict, cluster, refresh, classify
        The sections of a settings file.
    """

    out: Path = Field(default=Path("out"), description="The folder for catalog/ and study/.")
    catalog: CatalogSettings = CatalogSettings()
    query: QuerySettings | None = Field(
        default=None, description="Take the catalogue from a TAP service, in place of [catalog]."
    )
    study: StudySettings = StudySettings()
    predict: PredictSettings = PredictSettings()
    cluster: ClusterSettings = ClusterSettings()
    refresh: RefreshSettings = RefreshSettings()
    classify: ClassifySettings = ClassifySettings()

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.query and self.catalog != CatalogSettings():
            raise ValueError("the catalogue comes from [catalog] or from [query], not both")
        return self

    @property
    def origin(self) -> CatalogSettings | QuerySettings:
        """The settings that make the catalogue."""
        return self.query or self.catalog


def read_settings(path: str | Path) -> Settings:
    """Read a settings file.

    Parameters
    ----------
    path : str or Path
        A TOML file. Its relative paths are taken from the folder in which it is named, even if
        it is a symbolic link.

    Returns
    -------
    Settings
        Its settings, with the defaults of all others.

    Raises
    ------
    LupiError
        If the file is absent, is not TOML, is over 1 MB or 32 levels deep, or has a wrong setting.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "lupi.toml").write_text("study.seed = 7")
    ...     read_settings(Path(folder, "lupi.toml")).study.seed
    7
    """
    # Not resolved: Kubernetes mounts the file as a link into a folder that only one pod has.
    path = Path(path).expanduser().absolute()
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise LupiError(f"{path} is over {MOST_BYTES:,} bytes, the limit for settings")
        settings = Settings.model_validate(_parse(content.decode("utf-8-sig")))
    except FileNotFoundError:
        raise LupiError(
            f"{path} does not exist; `lupi init` writes settings to start from"
        ) from None
    except RecursionError:
        raise LupiError(f"{path} is nested past the limit of {MOST_LEVELS} levels") from None
    except ValidationError as error:
        raise LupiError(f"{path}: {explain(error)}") from None
    except ValueError as error:
        raise LupiError(f"{path} is not TOML in UTF-8: {error}") from None
    return cast(Settings, _anchored(settings, path.parent))


def _parse(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text) or _levels(tree := tomllib.loads(text)) > MOST_LEVELS:
        raise RecursionError
    return tree


def _levels(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_levels, value.values() if isinstance(value, dict) else value), default=0)


def _anchored(value: Any, folder: Path, name: str = "") -> Any:
    if isinstance(value, BaseModel):
        moved = {key: new for key, old in value if (new := _anchored(old, folder, key)) != old}
        return value.model_copy(update=moved)
    if isinstance(value, list):
        return [_anchored(item, folder, name) for item in value]
    if name in ("scratch", "answers") and isinstance(value, str) and value and "://" not in value:
        return str(folder / Path(value).expanduser())
    return folder / value.expanduser() if isinstance(value, Path) else value
