"""The whole tree of settings, and reading it from TOML."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from lupi_catalogs import CatalogSettings
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError, explain
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.study.settings import StudySettings
from lupi_flows.unattended.settings import ClassifySettings, RefreshSettings

Section = TypeVar("Section", bound=BaseModel)


class Settings(BaseModel, extra="forbid"):
    """Everything that a run of the pipeline can be told."""

    out: Path = Field(default=Path("out"), description="The folder for catalog/ and study/.")
    catalog: CatalogSettings = CatalogSettings()
    study: StudySettings = StudySettings()
    predict: PredictSettings = PredictSettings()
    cluster: ClusterSettings = ClusterSettings()
    refresh: RefreshSettings = RefreshSettings()
    classify: ClassifySettings = ClassifySettings()


def read_settings(path: str | Path) -> Settings:
    """Read a TOML file. Its relative paths are taken from the folder that holds it."""
    path = Path(path).expanduser().resolve()
    try:
        settings = Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise LupiError(
            f"{path} does not exist; `lupi init` writes settings to start from"
        ) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LupiError(f"{path} is not TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise LupiError(f"{path}: {explain(error)}") from None
    return _anchored(settings, path.parent)


def _anchored(section: Section, folder: Path) -> Section:
    changes: dict[str, object] = {}
    for name, value in section:
        if isinstance(value, Path):
            changes[name] = folder / value.expanduser()
        elif isinstance(value, BaseModel):
            changes[name] = _anchored(value, folder)
        elif name == "scratch" and value and "://" not in value:
            changes[name] = str(folder / Path(value).expanduser())
    return section.model_copy(update=changes)
