"""Which of a table's columns play which part in a study."""

from pydantic import BaseModel

from lupi_catalogs import Roles, Table
from lupi_flows.errors import LupiError
from lupi_flows.study.settings import StudySettings


class Columns(BaseModel):
    label: str
    features: list[str]
    privileged: list[str]
    select: int | None
    id: str | None
    magnitude: str | None
    units: dict[str, str]


def choose_columns(table: Table, settings: StudySettings) -> Columns:
    """Take each from the settings, or else from the catalogue."""
    roles = table.roles or Roles()
    label, features = settings.label or roles.label, settings.features or roles.features
    for flag, value in (("--label", label), ("--features", features)):
        if not value:
            raise LupiError(f"give {flag}: {table.source} has {', '.join(table.columns[:40])}")
    privileged, select = settings.privileged, settings.select
    if privileged is None:
        privileged = roles.privileged
        if roles.privileged_candidates and (settings.tune or select):
            privileged, select = roles.privileged_candidates, select or len(roles.privileged)

    def one(name: str | None) -> str | None:
        return table.resolve([name])[0] if name else None

    usual_magnitude = next((name for name in table.columns if name.lower() == "mag_r"), None)
    columns = Columns(
        label=str(one(label)),
        features=list(dict.fromkeys(table.resolve(features))),
        privileged=list(dict.fromkeys(table.resolve(privileged))),
        select=select,
        id=one(settings.id or roles.id),
        magnitude=one(settings.magnitude or roles.magnitude or usual_magnitude),
        units={
            field.name: field.metadata[b"unit"].decode()
            for field in table.schema
            if b"unit" in (field.metadata or {})
        },
    )
    _refuse_double_parts(columns)
    return columns


def _refuse_double_parts(columns: Columns) -> None:
    parts: dict[str, str] = {}
    for part, names in (
        ("the label", [columns.label]),
        ("the ID", [columns.id] if columns.id else []),
        ("a feature", columns.features),
        ("privileged", columns.privileged),
    ):
        for name in names:
            if parts.setdefault(name, part) != part:
                raise LupiError(f"column {name} cannot be both {parts[name]} and {part}")
