"""The published model, and every model that was published before it."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

from lupi_catalogs import Manifest
from lupi_catalogs.outputs.checksums import checksum
from lupi_core.atomic import replacing
from lupi_flows.cluster.fingerprint import digest
from lupi_flows.errors import LupiError
from lupi_flows.report.summary import SUMMARY
from lupi_flows.run.files import read_finished, write_json
from lupi_flows.run.folder import MODEL, REPORT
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
        if os.path.lexists(self._versions) and not self._versions.is_dir():
            stranger = self._versions
        elif self._record.exists() and not (isinstance(record, dict) and "key" in record):
            stranger = self._record
        elif os.path.lexists(self.published) and not self._was_published(record or {}):
            stranger = self.published
        else:
            return
        raise LupiError(
            f"{stranger} is in the way, and no refresh wrote it; move it, or change `out`"
        )

    def _was_published(self, record: dict[str, str]) -> bool:
        if not self.published.is_file():
            return False
        found = checksum(self.published)
        kept = sorted(self._versions.glob(f"*/{MODEL}"), reverse=True)
        return found == record.get("sha256") or any(checksum(file) == found for file in kept)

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
