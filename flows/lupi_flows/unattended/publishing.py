"""The published model, and every model that a refresh made before it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lupi_catalogs import Manifest
from lupi_catalogs.outputs.atomic import read_finished, replacing, write_json
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.outputs.ledger import LEDGER, Ledger
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.report import REPORT
from lupi_flows.report.summary import SUMMARY
from lupi_flows.run.folder import HELDOUT, MODEL
from lupi_flows.study.settings import StudySettings


def training_key(manifest: Manifest, settings: StudySettings) -> str:
    """Digest what a model is made from. An upgrade of lupi alone does not replace a model."""
    chosen = settings.model_dump(mode="json", exclude_defaults=True, exclude={"scratch"})
    if sheets := [Path(sheet) for sheet in settings.answers if Path(sheet).is_file()]:
        chosen["answered"] = [checksum(sheet) for sheet in sheets]
    return digest(manifest.content_hash, manifest.simulated, chosen)


class Models:
    """`out/model.lupi` is the published model, and `out/models/` has a folder for each version."""

    def __init__(self, out: Path) -> None:
        self.published = out / MODEL
        self._versions = out / "models"
        self._record = self._versions / "published.json"

    def is_current(self, key: str) -> bool:
        return self.published.exists() and self._recorded().get("key") == key

    def objection(self, key: str) -> str | None:
        """Say why this key's model was withheld, if it was, in favour of today's published one."""
        withheld = self._recorded().get("withheld", {})
        if withheld.get("key") != key or not self.published.exists():
            return None
        return withheld["reason"] if withheld["against"] == checksum(self.published) else None

    def require_replaceable(self) -> None:
        """Refuse if publishing would replace a file that lupi did not write."""
        record = self._recorded()
        ledger = Ledger(self.published.parent, "models/" + LEDGER)
        if "key" in record:
            ledger.adopt(["models/published.json"])
            ledger.sums[MODEL] = [record.get("sha256", "")]
        for version in self._versions.glob(f"*/{MODEL}"):
            ledger.sums.setdefault(MODEL, []).append(checksum(version))
        ledger.require_free(["models/published.json", MODEL])

    def heldout(self, study: Path) -> Path | None:
        """Find the published model's held-out predictions. Call this before `study` is redone."""
        wanted = checksum(self.published) if self.published.exists() else None
        for model in self._versions.glob(f"*/{MODEL}"):
            if checksum(model) != wanted:
                continue
            kept = model.with_name(HELDOUT)
            # Version 0.2.0 left them in the study alone.
            if not kept.exists() and (study / HELDOUT).exists() and _holds(study, wanted):
                _copy(study / HELDOUT, kept)
            if kept.exists():
                return kept
        return None

    def publish(self, study: Path, key: str) -> Path:
        """Keep a study's model as a new version, then swap it in. Return the version's folder."""
        version = self._keep(study, key)
        _copy(version / MODEL, self.published)
        # Last, so that a run killed before this line publishes again.
        record = {"version": version.name, "key": key, "sha256": checksum(version / MODEL)}
        write_json(self._record, record, indent=1)
        return version

    def withhold(self, study: Path, key: str, reason: str) -> str:
        """Keep a study's model as a version that is not published. Return the whole objection."""
        reason += f" The new model and its report are in {self._keep(study, key)}."
        withheld = {"key": key, "against": checksum(self.published), "reason": reason}
        write_json(
            self._record, {"key": None} | self._recorded() | {"withheld": withheld}, indent=1
        )
        return reason

    def _keep(self, study: Path, key: str) -> Path:
        self.require_replaceable()
        version = self._versions / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{key[:8]}"
        for name in (SUMMARY, REPORT, HELDOUT, MODEL):
            if name != HELDOUT or (study / name).exists():
                _copy(study / name, version / name)
        return version

    def _recorded(self) -> dict[str, Any]:
        record = read_finished(self._record) if self._record.is_file() else None
        return record if isinstance(record, dict) else {}


def _holds(folder: Path, model: str | None) -> bool:
    return (folder / MODEL).exists() and checksum(folder / MODEL) == model


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)
