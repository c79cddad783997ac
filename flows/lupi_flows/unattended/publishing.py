"""The published model, and every model that was published before it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from lupi_catalogs import Manifest
from lupi_catalogs.outputs.atomic import read_finished, replacing, write_json
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.outputs.ledger import LEDGER, Ledger
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.report import REPORT
from lupi_flows.report.summary import SUMMARY
from lupi_flows.run.folder import MODEL
from lupi_flows.study.settings import StudySettings


def training_key(manifest: Manifest, settings: StudySettings) -> str:
    """Digest what a model is made from. An upgrade of lupi alone does not replace a model."""
    chosen = settings.model_dump(mode="json", exclude_defaults=True, exclude={"scratch"})
    return digest(manifest.content_hash, manifest.simulated, chosen)


class Models:
    """`out/model.lupi` is the published model, and `out/models/` has a folder for each version."""

    def __init__(self, out: Path) -> None:
        self.published = out / MODEL
        self._versions = out / "models"
        self._record = self._versions / "published.json"

    def is_current(self, key: str) -> bool:
        record = read_finished(self._record)
        return self.published.exists() and isinstance(record, dict) and record.get("key") == key

    def require_replaceable(self) -> None:
        """Refuse if publishing would replace a file that lupi did not write."""
        record = read_finished(self._record) if self._record.is_file() else None
        ledger = Ledger(self.published.parent, "models/" + LEDGER)
        if isinstance(record, dict) and "key" in record:
            ledger.adopt(["models/published.json"])
            ledger.sums[MODEL] = [record.get("sha256", "")]
        for version in self._versions.glob(f"*/{MODEL}"):
            ledger.sums.setdefault(MODEL, []).append(checksum(version))
        ledger.require_free(["models/published.json", MODEL])

    def publish(self, study: Path, key: str) -> Path:
        """Keep a study's model as a new version, then swap it in. Return the version's folder."""
        self.require_replaceable()
        version = self._versions / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{key[:8]}"
        for name in (SUMMARY, REPORT, MODEL):
            _copy(study / name, version / name)
        _copy(version / MODEL, self.published)
        # Last, so that a run killed before this line publishes again.
        record = {"version": version.name, "key": key, "sha256": checksum(version / MODEL)}
        write_json(self._record, record, indent=1)
        return version


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)
