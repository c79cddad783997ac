"""`lupi catalog ...`, `lupi sandbox` and `lupi doctor`."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from lupi_catalogs import CatalogSettings, ImportSettings, QuerySettings
from lupi_catalogs.settings import Origin
from lupi_catalogs.urls import redact
from lupi_flows.cli.flags import Given, Only, add_commands, split_names
from lupi_flows.cli.terminal import progress_bars, stderr, stdout
from lupi_flows.errors import LupiError
from lupi_flows.options import settings_from
from lupi_flows.settings import read_settings

if TYPE_CHECKING:
    from lupi_catalogs import Manifest

Kind = TypeVar("Kind", bound=Origin)

app = typer.Typer(help="Build, query, import and check catalogues.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A catalogue folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the catalogue.")]
Archive = Annotated[Given, CatalogSettings, Only("skyserver", "min_interval")]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Any catalogue setting, as in cuts.min_votes=20 or bulk.gal_info=FILE. Repeatable.",
    ),
]


def _for_joins(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Joins")


def build(
    out: Out, options: Annotated[Given, CatalogSettings], assignments: Assignments = None
) -> None:
    """Fetch Galaxy Zoo votes, SDSS imaging and spectra. Run it again to resume or to add IDs."""
    from lupi_catalogs import build_catalog

    settings = _changed(CatalogSettings(), options, assignments or [])
    with progress_bars() as progress:
        manifest = build_catalog(settings, out, progress)
    _describe(manifest, out)


def query(out: Out, settings: QuerySettings) -> None:
    """Fetch rows of a TAP service, by a condition, IDs or positions. Run it again to resume."""
    with progress_bars() as progress:
        manifest = settings.build(out, progress)
    _describe(manifest, out)


def rebuild(
    folder: Folder,
    out: Out,
    archive: Archive,
    service: Annotated[str | None, typer.Option(metavar="URL", help="The TAP service.")] = None,
) -> None:
    """Make a catalogue again from its manifest and IDs; exit with 1 if it differs."""
    from lupi_catalogs import rebuild_catalog

    with progress_bars() as progress:
        differences = rebuild_catalog(folder, out, progress, service=service, **archive)
    _conclude(differences, f"{out} differs from {folder}:", f"{out} has the same rows as {folder}.")


def verify(folder: Folder) -> None:
    """Check a catalogue's checksums, schema and counts; exit with 1 if any is wrong."""
    from lupi_catalogs import read_manifest, verify_catalog

    problems = verify_catalog(folder)
    _conclude(
        problems, f"{folder} is damaged:", f"{folder} is whole: {_rows(read_manifest(folder))}."
    )


def import_(
    out: Out,
    options: Annotated[Given, ImportSettings],
    join: Annotated[list[str] | None, _for_joins("TABLE", "A table to join. Repeatable.")] = None,
    join_id: Annotated[
        list[str] | None, _for_joins("COLUMN", "Each joined table's ID column, if named otherwise.")
    ] = None,
    join_position: Annotated[
        list[str] | None, _for_joins("RA,DEC", "Each one's position columns, if named otherwise.")
    ] = None,
) -> None:
    """Make a catalogue from your own tables, joined by ID or by position."""
    from lupi_catalogs import import_catalog

    tables = join or []
    keys = _for_each(tables, join_id, "--join-id")
    positions = _for_each(tables, join_position, "--join-position")
    joins = [
        {"table": other, "id": key, "position": split_names(columns) if columns else None}
        for other, key, columns in zip(tables, keys, positions, strict=True)
    ]
    _describe(import_catalog(settings_from(ImportSettings, joins=joins, **options), out), out)


add_commands(app, build, query, rebuild, verify, import_)


def sandbox(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    galaxies: Annotated[int, typer.Option(help="Galaxies that pass the default cuts.")] = 3000,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same sky.")] = 0,
) -> None:
    """Serve a simulated SkyServer on 127.0.0.1, until Ctrl-C."""
    from lupi_catalogs.sandbox import Sandbox

    with Sandbox(galaxies, seed, port) as server, suppress(KeyboardInterrupt):
        stdout.print(server.url)
        stderr.print(
            f"Serving about {galaxies:,} simulated galaxies. In another terminal, try\n"
            f"  lupi catalog build --out catalog --skyserver {server.url} --min-interval 0"
        )
        threading.Event().wait()


def doctor(
    archive: Archive,
    target: Annotated[
        str | None,
        typer.Argument(help="A catalogue, a settings file or a TAP service; by default SkyServer."),
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Try each archive table that a build uses; exit with 1 if the build would fail."""
    base = _origin_of(target) if target else CatalogSettings()
    changes = {"timeout": 60, "retries": 0} if hasattr(base, "retries") else {}
    for finding in _changed(base, changes | archive, assignments or []).examine():
        stdout.print(finding.text)
    if not finding.works:
        raise typer.Exit(1)


def _origin_of(target: str) -> Origin:
    from lupi_catalogs import read_manifest

    if Path(target).is_dir():
        return read_manifest(Path(target)).settings
    if Path(target).is_file():
        return read_settings(target).origin
    return settings_from(QuerySettings, service=target, table="TAP_SCHEMA.tables", id="table_name")


def _changed(base: Kind, options: Given, assignments: list[str]) -> Kind:
    values = dict(options)
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        section, _, name = path.strip().rpartition(".")
        target = values.setdefault(section, {}) if section else values
        if not equals or not isinstance(target, dict):
            raise LupiError(
                f"--set {redact(assignment)} must be NAME=VALUE, as in cuts.min_votes=20"
            )
        target[name] = value
    return settings_from(type(base), base, **values)


def _for_each(tables: list[str], values: list[str] | None, flag: str) -> list[Any]:
    if values and len(values) != len(tables):
        raise LupiError(f"give {flag} once for each --join, in the same order, or not at all")
    return list(values) if values else [None] * len(tables)


def _conclude(problems: list[str], failure: str, success: str) -> None:
    stdout.print("\n  ".join([failure, *problems]) if problems else success)
    if problems:
        raise typer.Exit(1)


def _rows(manifest: "Manifest") -> str:
    return f"{manifest.rows:,} {'simulated ' if manifest.simulated else ''}rows"


def _describe(manifest: "Manifest", out: Path) -> None:
    stdout.print(f"{out}: {_rows(manifest)}")
    counts = {
        "labels": manifest.classes,
        f"left out of {manifest.candidates:,}": manifest.lost,
        "spectra": manifest.spectra,
        **{f"made null in {column}": causes for column, causes in manifest.cleaned.items()},
    }
    for title, by_name in counts.items():
        if shown := [f"{name} {count:,}" for name, count in by_name.items() if count]:
            stdout.print(f"  {title}: {', '.join(shown)}")
    for join in manifest.joins:
        stdout.print(
            f"  {join.table}: {join.matched:,} matched, {join.unmatched:,} unmatched; duplicates: "
            f"{join.with_several_matches:,} had several matches, {join.sharing_a_match:,} share "
            f"one; {join.unused:,} of its rows were not used"
        )
    if manifest.requests:
        stdout.print(f"  requests: {manifest.requests:,}, for {manifest.pages_fetched:,} new pages")
