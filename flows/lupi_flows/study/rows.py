"""The study's rows as workers read them: one Parquet file, named by its content."""

import hashlib
import logging
import re
import tempfile
import uuid
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from lupi_catalogs import Table
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.evaluation.splits import FEWEST_ROWS, UNLABELLED, held_out
from lupi_flows.errors import LupiError
from lupi_flows.fingerprint import digest, seed_from
from lupi_flows.study.columns import Columns, choose_columns
from lupi_flows.study.intake import LABEL, MAGNITUDE, Intake
from lupi_flows.study.settings import StudySettings

log = logging.getLogger(__name__)

ALL_ROWS = -1  # the split that trains the saved model
MAX_CLASSES = 100
_ROW_GROUP = 16_384
_MAGNITUDE_BINS = 6


class Rows(BaseModel):
    """What is known of the prepared rows without reading them."""

    columns: Columns
    classes: list[str] | list[int]
    class_sizes: list[int]
    n_train: int
    n_test: int
    counts: dict[str, int]
    bad_values: dict[str, dict[str, int]]
    magnitude_edges: list[float]
    notes: list[str]
    content: str


def feature_column(place: int) -> str:
    return f"x{place}"


def privileged_column(place: int) -> str:
    return f"z{place}"


def training_column(split: int) -> str:
    return "labelled" if split == ALL_ROWS else f"train{split}"


def prepare_rows(table: Table, settings: StudySettings, folder: str) -> tuple[Rows, str]:
    """Clean the table, draw the splits, and write both under `folder`. Returns the file's path."""
    intake = Intake(choose_columns(table, settings), settings.cleaning, settings.use_unlabelled)
    with tempfile.TemporaryDirectory(prefix="lupi-") as temporary:
        copy = Path(temporary, "usable.parquet")
        intake.copy(table, copy)
        bad_values = _report_bad_values(intake)
        classes, codes = _encode_classes(pq.read_table(copy, columns=[LABEL])[LABEL], intake)
        columns, notes = _without_useless(intake)
        notes += _cautions(intake, classes)
        for note in notes:
            log.warning("%s", note)

        training = {training_column(ALL_ROWS): codes != UNLABELLED}
        for split in range(settings.splits):
            test = held_out(codes, settings.test_share, seed_from(settings.seed, "split", split))
            training[training_column(split)] = (codes != UNLABELLED) & ~test
        magnitudes = pq.read_table(copy, columns=[MAGNITUDE])[MAGNITUDE].to_numpy()
        content = digest(
            [
                [intake.hashes[n].hexdigest() for n in names]
                for names in (columns.features, columns.privileged)
            ],
            hashlib.sha256(codes.tobytes() + magnitudes.tobytes()).hexdigest(),
        )
        name = digest(content, settings.splits, settings.test_share, settings.seed)
        path = f"{folder}/rows-{name}.parquet"
        with_spectra = _write(copy, path, intake.names, columns, codes, training)

    rows = Rows(
        columns=columns,
        classes=classes,
        class_sizes=np.bincount(codes[codes != UNLABELLED]).tolist(),
        n_train=int((codes != UNLABELLED).sum() - test.sum()),
        n_test=int(test.sum()),
        counts={**intake.counts, "labelled_with_spectra": with_spectra},
        bad_values=bad_values,
        magnitude_edges=_magnitude_edges(magnitudes[codes != UNLABELLED]),
        notes=[*intake.far_out.values(), *notes],
        content=content,
    )
    log.info(
        "Read {read:,} rows: {labelled:,} labelled ({labelled_with_spectra:,} with all privileged "
        "columns), {unlabelled:,} unlabelled that can teach, {unused:,} unlabelled and unused, "
        "{bad_features:,} left out for a bad feature.".format(**rows.counts)
    )
    return rows, path


def _report_bad_values(intake: Intake) -> dict[str, dict[str, int]]:
    by_column: dict[str, dict[str, int]] = defaultdict(dict)
    for (column, cause), count in intake.bad_values.items():
        by_column[column][cause] = count
    for column, causes in by_column.items():
        log.info("%s: %s", column, ", ".join(f"{n:,} {cause}" for cause, n in causes.items()))
    for message in intake.far_out.values():
        log.warning("%s", message)
    return dict(by_column)


def _encode_classes(labels: pa.ChunkedArray, intake: Intake) -> tuple[list[str] | list[int], Ints]:
    column, counts = intake.columns.label, intake.counts
    sizes = {
        item["values"]: item["counts"] for item in labels.drop_null().value_counts().to_pylist()
    }
    if not sizes:
        lacking = Counter[str]()
        for (name, _), count in intake.bad_values.items():
            lacking[name] += count * (name in intake.columns.features)
        worst = "".join(f"; {name} is bad in {n:,}" for name, n in (+lacking).most_common(1))
        raise LupiError(
            f"none of the {counts['read']:,} rows has both a label in {column} and valid "
            f"features{worst}"
        )
    if len(sizes) == 1:
        raise LupiError(f"{column} has only one class, {next(iter(sizes))!r}; a study needs two")
    if len(sizes) > MAX_CLASSES:
        raise LupiError(
            f"{column} has {len(sizes):,} different values, and the limit is {MAX_CLASSES}; "
            "is it a measurement rather than a class?"
        )
    if small := [f"{name!r} has {size}" for name, size in sizes.items() if size < FEWEST_ROWS]:
        raise LupiError(
            f"a class of {column} needs {FEWEST_ROWS} usable rows to be split, but "
            f"{', '.join(small[:5])}; merge it with another or blank its labels"
        )
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in sizes)
    names = sorted(sizes, key=int) if whole else sorted(sizes)
    codes = pc.index_in(labels, pa.array(names)).fill_null(UNLABELLED).to_numpy().astype(np.int64)
    return [int(name) for name in names] if whole else names, codes


def _without_useless(intake: Intake) -> tuple[Columns, list[str]]:
    useless, given = intake.useless_columns(), intake.columns
    kept = {
        part: [name for name in names if name not in useless]
        for part, names in (("features", given.features), ("privileged", given.privileged))
    }
    for part, names in kept.items():
        if not names and (lost := getattr(given, part)):
            reasons = "; ".join(f"{name} {useless[name]}" for name in lost[:5])
            raise LupiError(f"no column is left in --{part}: {reasons}")
    notes = [f"{name} {reason}, and is left out" for name, reason in useless.items()]
    return given.model_copy(update=kept), notes


def _cautions(intake: Intake, classes: list[str] | list[int]) -> list[str]:
    notes = []
    harm = "a galaxy on both sides of a split makes the error look smaller than it is"
    if repeats := intake.repeated_ids():
        notes.append(f"{repeats:,} rows repeat an ID in {intake.columns.id}; {harm}")
    elif repeats := intake.repeated_rows():
        notes.append(f"{repeats:,} rows repeat all the values of another; {harm}")
    spellings = Counter(str(name).lower() for name in classes)
    if twins := [repr(name) for name in classes if spellings[str(name).lower()] > 1]:
        notes.append(
            f"the classes {', '.join(twins)} differ only in letter case, and are kept apart"
        )
    return notes


def _magnitude_edges(magnitudes: Floats) -> list[float]:
    known = magnitudes[np.isfinite(magnitudes)]
    if len(known) < 2:
        return []
    edges: list[float] = np.unique(
        np.quantile(known, np.linspace(0, 1, _MAGNITUDE_BINS + 1))
    ).tolist()
    return edges if len(edges) > 1 else []


def _write(
    copy: Path,
    path: str,
    names: list[str],
    columns: Columns,
    codes: Ints,
    training: dict[str, Bools],
) -> int:
    """Write the file, and count the labelled rows that have every privileged column."""
    renamed = {feature_column(at): name for at, name in enumerate(columns.features)}
    spectral = {privileged_column(at): name for at, name in enumerate(columns.privileged)}
    sources = {new: str(names.index(old)) for new, old in (renamed | spectral).items()}
    sources[MAGNITUDE] = MAGNITUDE
    added = pa.table({"code": codes, **training})
    schema = pa.schema([*((name, pa.float64()) for name in sources), *added.schema])

    storage, target = fsspec.core.url_to_fs(path)
    storage.makedirs(target.rpartition("/")[0], exist_ok=True)
    partial, start, with_spectra = f"{target}.{uuid.uuid4().hex[:12]}", 0, 0
    with (
        storage.open(partial, "wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=False) as writer,
    ):
        for batch in pq.ParquetFile(copy).iter_batches(_ROW_GROUP):
            part = added.slice(start, len(batch))
            writer.write_table(
                pa.table([*(batch[s] for s in sources.values()), *part.columns], schema=schema)
            )
            known = [~np.isnan(batch[sources[name]].to_numpy()) for name in spectral]
            labelled = part["code"].to_numpy() != UNLABELLED
            with_spectra += int(np.all([labelled, *known], axis=0).sum()) if known else 0
            start += len(batch)
    storage.mv(partial, target)
    return with_spectra


class Loaded(NamedTuple):
    X: Floats
    codes: Ints
    Z: Floats
    magnitudes: Floats
    training: pa.Table


@lru_cache(maxsize=1)
def load_rows(path: str) -> Loaded:
    """Read the file on a worker. Its name is its content, so the copy in memory is never stale."""
    storage, source = fsspec.core.url_to_fs(path)
    with storage.open(source) as file:
        parquet = pq.ParquetFile(file)
        names = parquet.schema_arrow.names

        def matrix(columns: list[str]) -> Floats:
            values = np.empty((parquet.metadata.num_rows, len(columns)))
            for place, name in enumerate(columns):
                values[:, place] = parquet.read([name], use_threads=False)[0].to_numpy()
            return values

        X, Z = (matrix([name for name in names if name[0] == letter]) for letter in "xz")
        rest = parquet.read([name for name in names if name[0] not in "xz"], use_threads=False)
    return Loaded(X, rest["code"].to_numpy(), Z, rest[MAGNITUDE].to_numpy(), rest)
