import json
import shutil
from pathlib import Path

import pytest

from lupi_catalogs import read_manifest
from lupi_flows.errors import LupiError
from lupi_flows.study.settings import StudySettings
from lupi_flows.unattended.publishing import Models, training_key

FIXTURES = Path(__file__).parents[1] / "fixtures"
STUDY = FIXTURES / "study-folder-format-1/study"


def test_an_upgrade_does_not_change_the_key_of_a_published_model():
    """The keys are those that version 0.2.0 gave."""
    manifest = read_manifest(FIXTURES / "catalog-format-1")
    chosen = StudySettings(
        label="label",
        features=["a"],
        variants=["knn"],
        splits=3,
        goal="balanced_error",
        parameters={"k": 5},
        scratch="/x",
    )
    assert training_key(manifest, StudySettings()) == "59f85abd880b78306e2d67a8c7ecf284"
    assert training_key(manifest, chosen) == "336be032001f46db3b3a198b6e59e9c5"


def test_new_answers_call_for_a_new_model(tmp_path):
    manifest = read_manifest(FIXTURES / "catalog-format-1")
    (sheet := tmp_path / "next.csv").write_text("objid,answer\n1,\n")
    settings = StudySettings(answers=[str(sheet)])
    before = training_key(manifest, settings)
    sheet.write_text("objid,answer\n1,spiral\n")
    assert training_key(manifest, settings) != before


@pytest.mark.parametrize("name", ["model.lupi", "models", "models/published.json"])
def test_a_strangers_file_is_not_published_over(tmp_path, name):
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(LupiError, match=f"{name} is in the way"):
        Models(tmp_path).publish(STUDY, "key")
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [mine]
    assert mine.read_text() == "mine"


def test_our_own_model_is_replaced_after_an_upgrade_or_a_clear_out(tmp_path):
    models = Models(tmp_path)
    first = models.publish(STUDY, "first")
    released_record = {"version": first.name, "key": "first"}
    (tmp_path / "models/published.json").write_text(json.dumps(released_record))
    second = models.publish(STUDY, "second")
    shutil.rmtree(first)
    shutil.rmtree(second)
    models.publish(STUDY, "third")
    assert models.is_current("third")
