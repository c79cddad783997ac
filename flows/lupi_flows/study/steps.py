"""The steps of a study that run on the cluster. Each unit of work is kept under its content."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lupi_core import Labeller, ModelFileError, load_model, save_model
from lupi_flows.cluster import run_all
from lupi_flows.errors import LupiError
from lupi_flows.files import read_finished, write_json
from lupi_flows.fingerprint import code_digest, digest, seed_from
from lupi_flows.percentiles import table_percentiles
from lupi_flows.progress import Progress
from lupi_flows.study import work
from lupi_flows.study.arms import Arm
from lupi_flows.study.portrait import Portrait
from lupi_flows.study.rows import Rows, feature_column, privileged_column, training_column
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.training import Search
from lupi_flows.study.variants import HIGH, LOW, PERCENTILE_NAMES, Thresholds
from lupi_flows.study.work import Outcome, Point, Setup

if TYPE_CHECKING:
    from distributed import Client

_PERCENTILE_JOBS_AT_ONCE = 4


class Unit(NamedTuple):
    arm: Arm
    split: int
    point: Point | None = None


class Steps:
    """Runs what `folder` does not hold yet. `fitted` counts the fits that were not there."""

    def __init__(
        self,
        rows: Rows,
        path: str,
        settings: StudySettings,
        folder: Path,
        client: "Client",
        progress: Progress,
    ) -> None:
        self.rows, self.path, self.settings, self.folder = rows, path, settings, folder
        self.client, self.progress = client, progress
        self.fitted = 0
        self.rank_error = 0.0

    def _file(self, kind: str, *inputs: object) -> Path:
        code = code_digest("lupi_core", "lupi_flows")
        splitting = (self.settings.seed, self.settings.test_share)
        return self.folder / kind / f"{digest(code, self.rows.content, splitting, inputs)}.json"

    def setups(self, splits: Sequence[int], with_thresholds: bool) -> dict[int, Setup]:
        """Learn what all the arms of a split share, from its training rows."""
        s = self.settings
        selected = self._selections(splits)
        thresholds = self._thresholds(selected) if with_thresholds else {}
        search = Search(s.budget if s.tune else 1, s.folds, s.goal, dict(s.parameters))
        return {
            split: Setup(
                split=split,
                seed=seed_from(s.seed, "fit", split),
                privileged=selected[split],
                thresholds=thresholds.get(split),
                search=search,
                magnitude_edges=self.rows.magnitude_edges,
            )
            for split in splits
        }

    def _selections(self, splits: Sequence[int]) -> dict[int, list[int]]:
        count, available = self.rows.columns.select, len(self.rows.columns.privileged)
        if count is None or count >= available:
            return {split: list(range(available)) for split in splits}
        files = {split: self._file("selections", split, count) for split in splits}
        missing = {f"selection {s}": s for s in splits if read_finished(files[s]) is None}
        calls = {
            name: (self.path, split, seed_from(self.settings.seed, "select", split), count)
            for name, split in missing.items()
        }
        for done, (name, chosen) in enumerate(
            run_all(self.client, work.select_privileged, calls), 1
        ):
            write_json(files[missing[name]], chosen)
            self.progress("Selecting privileged columns", done, len(calls))
        return {split: read_finished(file) for split, file in files.items()}

    def _thresholds(self, selected: dict[int, list[int]]) -> dict[int, Thresholds]:
        fixed = [self.settings.parameters.get(name, LOW[0]) for name in PERCENTILE_NAMES]
        if not all(isinstance(value, int | float) and 0 <= value <= 100 for value in fixed):
            raise LupiError(f"{', '.join(PERCENTILE_NAMES)} are percentiles, from 0 to 100")
        q = sorted({float(value) for value in (*LOW, *HIGH, *fixed)})  # type: ignore[arg-type]
        features = [feature_column(place) for place in range(len(self.rows.columns.features))]
        jobs = [
            (split, columns, q)
            for split, places in selected.items()
            for columns in ([privileged_column(place) for place in places], features)
        ]
        found = []
        pool = ThreadPoolExecutor(_PERCENTILE_JOBS_AT_ONCE)
        try:
            for result in pool.map(lambda job: self._percentiles(*job), jobs):
                found.append(result["values"])
                self.rank_error = max(self.rank_error, result["rank_error"])
                self.progress("Pair percentiles", len(found), len(jobs))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return {
            split: Thresholds(q, *found[2 * at : 2 * at + 2]) for at, split in enumerate(selected)
        }

    def _percentiles(self, split: int, columns: list[str], q: list[float]) -> Any:
        limits = self.settings.percentiles
        file = self._file("percentiles", split, columns, q, limits.model_dump())
        if read_finished(file) is None:
            result = table_percentiles(
                [self.path],
                columns,
                q,
                metric="mahalanobis",
                settings=limits,
                client=self.client,
                where=training_column(split),
            )
            write_json(file, asdict(result))
        return read_finished(file)

    def outcomes(
        self, units: Sequence[Unit], setups: dict[int, Setup], saved: Arm | None
    ) -> dict[Unit, Outcome]:
        """Fit and score each unit. Arms that can share a teacher go to a worker together."""
        files: dict[Unit, Path] = {}
        groups: dict[str, dict[Path, tuple[Arm, bool]]] = defaultdict(dict)
        setup_of: dict[str, Setup] = {}
        for unit in units:
            arm, setup = unit.arm, self._at(unit.point, setups[unit.split])
            recipe = arm.recipe
            calibrate = arm == saved and unit.point is None and not recipe.calibrated
            files[unit] = self._file("fits", _relevant(setup, arm), arm.identity, calibrate)
            if read_finished(files[unit]) is None:
                shared = (recipe.teacher or recipe.learner).name
                name = " ".join(filter(None, [shared, arm.spectra, f"on split {unit.split}"]))
                name += f" at {unit.point.curve} {unit.point.value}" if unit.point else ""
                groups[name].setdefault(files[unit], (arm, calibrate))
                setup_of[name] = setup

        total = len(set(files.values()))
        done = total - sum(map(len, groups.values()))
        self.progress("Fits", done, total)
        calls = {
            name: (self.path, setup_of[name], list(group.values()))
            for name, group in groups.items()
        }
        for name, results in run_all(self.client, work.evaluate, calls):
            for file, outcome in zip(groups[name], results, strict=True):
                write_json(file, outcome.model_dump())
            done, self.fitted = done + len(results), self.fitted + len(results)
            self.progress("Fits", done, total)
        return {unit: Outcome.model_validate(read_finished(file)) for unit, file in files.items()}

    def _at(self, point: Point | None, setup: Setup) -> Setup:
        if point is None:
            return setup
        search = setup.search if self.settings.tune_curves else setup.search._replace(budget=1)
        # The split's thresholds come from spectra that this point pretends not to have.
        hidden = self.settings.use_unlabelled
        return replace(setup, point=point, thresholds=None, search=search, hidden_teach=hidden)

    def model(self, arm: Arm, setup: Setup) -> tuple[Labeller, Portrait | None]:
        """Fit the arm on all rows."""
        file = self._file("models", _relevant(setup, arm), arm.variant, arm.identity)
        stored = file.with_suffix(".lupi")
        try:
            labeller, portrait = load_model(stored)
        except (FileNotFoundError, ModelFileError):
            self.progress("The model on all rows", 0, 1)
            calls = {f"{arm} on all rows": (self.path, setup, arm)}
            ((_, (labeller, drawn)),) = run_all(self.client, work.fit_model, calls)
            portrait = drawn and drawn.model_dump_json()
            save_model([labeller, portrait], stored)
            self.fitted += 1
            self.progress("The model on all rows", 1, 1)
        return labeller, portrait and Portrait.model_validate_json(portrait)


def _relevant(setup: Setup, arm: Arm) -> dict[str, Any]:
    """Leave out what an arm cannot depend on, so that adding a variant redoes no other."""
    return asdict(setup if arm.recipe.uses_thresholds else replace(setup, thresholds=None))
