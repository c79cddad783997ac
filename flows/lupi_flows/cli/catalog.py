"""`lupi catalog ...`, `lupi sandbox` and `lupi doctor`."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from lupi_flows.cli.cleaning import Ranges, Sentinels, cleaning_from
from lupi_flows.cli.options import given, split_names
from lupi_flows.cli.reading import Encoding, Format, HeaderLine, Names, Separator, reading_from
from lupi_flows.cli.terminal import progress_bars, stderr, stdout
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from lupi_catalogs import Manifest

Settings = TypeVar("Settings", bound="BaseModel")

app = typer.Typer(help="Build, import and check catalogues.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A catalogue folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the catalogue.")]
SkyServer = Annotated[
    str | None, typer.Option(metavar="URL", help="Base URL of SkyServer or of a sandbox.")
]
MinInterval = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Pause between requests; SDSS needs 1.1.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Any catalogue setting, as in cuts.min_votes=20 or bulk.gal_info=FILE. Repeatable.",
    ),
]


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


@app.command()
def build(
    out: Out,
    ids: Annotated[Path | None, _option("FILE", "Fetch these IDs, whatever their votes.")] = None,
    id_kind: Annotated[str | None, _option("KIND", "dr7objid, dr8objid or specobjid.")] = None,
    id_column: Annotated[str | None, _option("COLUMN", "The IDs' column, in a table.")] = None,
    skyserver: SkyServer = None,
    min_interval: MinInterval = None,
    imaging_fallback: Annotated[
        bool, typer.Option("--imaging-fallback", help="Take imaging from DR17, not DR7.")
    ] = False,
    assignments: Assignments = None,
    sentinels: Sentinels = None,
    ranges: Ranges = None,
) -> None:
    """Fetch Galaxy Zoo votes, SDSS imaging and spectra. Run it again to resume or to add IDs."""
    from lupi_catalogs import CatalogSettings, build_catalog

    settings = _settings(
        CatalogSettings,
        assignments,
        ids=ids,
        id_kind=id_kind,
        id_column=id_column,
        skyserver=skyserver,
        min_interval=min_interval,
        imaging_fallback=imaging_fallback or None,
        cleaning=cleaning_from(sentinels, ranges),
    )
    with progress_bars() as progress:
        manifest = build_catalog(settings, out, progress)
    _describe(manifest, out)


@app.command()
def rebuild(
    folder: Folder, out: Out, skyserver: SkyServer = None, min_interval: MinInterval = None
) -> None:
    """Make a catalogue again from its manifest and IDs; exit with 1 if it differs."""
    from lupi_catalogs import CatalogSettings, rebuild_catalog

    _settings(CatalogSettings, None, skyserver=skyserver, min_interval=min_interval)
    with progress_bars() as progress:
        differences = rebuild_catalog(
            folder, out, progress, skyserver=skyserver, min_interval=min_interval
        )
    _conclude(differences, f"{out} differs from {folder}:", f"{out} has the same rows as {folder}.")


@app.command()
def verify(folder: Folder) -> None:
    """Check a catalogue's checksums, schema and counts; exit with 1 if any is wrong."""
    from lupi_catalogs import read_manifest, verify_catalog

    problems = verify_catalog(folder)
    _conclude(
        problems, f"{folder} is damaged:", f"{folder} is whole: {_rows(read_manifest(folder))}."
    )


@app.command("import")
def import_(
    table: Annotated[Path, typer.Argument(help="The main table; each of its rows is kept.")],
    out: Out,
    join: Annotated[list[Path] | None, _option("TABLE", "A table to join on. Repeatable.")] = None,
    id: Annotated[str | None, _option("COLUMN", "The ID column, and the key of joins.")] = None,
    join_id: Annotated[
        list[str] | None, _option("COLUMN", "Each joined table's ID column, if named otherwise.")
    ] = None,
    radius: Annotated[float | None, _option("ARCSEC", "Join by position, not by ID.")] = None,
    position: Annotated[
        str, _option("RA,DEC", "The position columns, if lupi cannot tell.")
    ] = "ra,dec",
    join_position: Annotated[
        list[str] | None,
        _option("RA,DEC", "Each joined table's position columns, if named otherwise."),
    ] = None,
    label: Annotated[str | None, _option("COLUMN", "The column of classes.")] = None,
    features: Annotated[str, _option("A,B", "Columns known for every galaxy.")] = "",
    privileged: Annotated[str, _option("C,D", "Columns known only in training.")] = "",
    sentinels: Sentinels = None,
    ranges: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
) -> None:
    """Make a catalogue from your own tables, joined by ID or by position."""
    from lupi_catalogs import ImportSettings, import_catalog

    tables = join or []
    keys = _for_each(tables, join_id, "--join-id")
    positions = _for_each(tables, join_position, "--join-position")
    settings = _settings(
        ImportSettings,
        None,
        table=table,
        reading=reading_from(format, encoding, names, separator, header_line),
        joins=[
            {"table": other, "id": key, "position": _pair(columns) if columns else None}
            for other, key, columns in zip(tables, keys, positions, strict=True)
        ],
        id=id,
        radius=radius,
        position=_pair(position),
        label=label,
        features=split_names(features),
        privileged=split_names(privileged),
        cleaning=cleaning_from(sentinels, ranges),
    )
    _describe(import_catalog(settings, out), out)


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
    skyserver: SkyServer = None, min_interval: MinInterval = None, assignments: Assignments = None
) -> None:
    """Try each archive table that a build uses; exit with 1 if a default build would fail."""
    from lupi_catalogs import CatalogSettings
    from lupi_catalogs.sdss.archive.doctor import probe_archive

    settings = _settings(
        CatalogSettings,
        ["timeout=60", "retries=0", *(assignments or [])],
        skyserver=skyserver,
        min_interval=min_interval,
    )
    failed = []
    for finding in probe_archive(settings):
        works = "works (simulated)" if finding.simulated else "works"
        stdout.print(f"{finding.table:<18} {finding.problem or works}")
        if finding.problem:
            failed.append(finding)
    if not any(finding.needed_by_default for finding in failed):
        stdout.print("A build should work.")
        return
    if any(finding.needed_by_fallback for finding in failed):
        stdout.print(
            "A build may fail. Check the network and --skyserver, or try --set release=16."
        )
    else:
        stdout.print("DR7 does not answer, but a build with --imaging-fallback should work.")
    raise typer.Exit(1)


def _settings(model: type[Settings], assignments: list[str] | None, **flags: Any) -> Settings:
    values = given(**flags)
    for assignment in assignments or []:
        path, equals, value = assignment.partition("=")
        section, _, name = path.strip().rpartition(".")
        target = values.setdefault(section, {}) if section else values
        if not equals or not isinstance(target, dict):
            raise LupiError(f"--set {assignment} must be NAME=VALUE, as in cuts.min_votes=20")
        target[name] = value
    return model.model_validate(values)


def _pair(text: str) -> list[str]:
    if len(names := split_names(text)) != 2:
        raise LupiError(f"a position is two columns, as in ra,dec, not {text!r}")
    return names


def _for_each(tables: list[Path], values: list[str] | None, flag: str) -> list[Any]:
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
