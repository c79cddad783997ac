"""Model files written by lupi 0.1.0 from simulated rows, with the answers that it gave."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lupi_core import load_model, save_model
from lupi_core.storage import model_from_bytes

FIXTURES = Path(__file__).parents[1] / "fixtures"
ANSWERS = dict(np.load(FIXTURES / "models-format-1/answers.npz"))
ROWS = ANSWERS.pop("rows")
ESTIMATORS = FIXTURES / "models-format-1/estimators.lupi"


def released_models():
    """Each kind of estimator by its class's name, and each savable variant by its own."""
    return {
        **load_model(ESTIMATORS),
        **load_model(FIXTURES / "models-format-1/variants.lupi"),
        **load_model(FIXTURES / "study-format-1/variants.lupi"),
        "best": load_model(FIXTURES / "study-format-1/model.lupi"),
    }


@pytest.fixture(scope="module", params=["as released", "saved again"])
def models(request, tmp_path_factory):
    if request.param == "as released":
        return released_models()
    path = tmp_path_factory.mktemp("models") / "all.lupi"
    save_model(released_models(), path)
    return model_from_bytes(path.read_bytes(), "all.lupi")


@pytest.mark.parametrize("question", ANSWERS)
def test_a_format_1_model_gives_the_released_answers(models, question):
    name, method = question.split(".")
    found = getattr(models[name], method)(ROWS)
    if method == "predict":
        assert_array_equal(found, ANSWERS[question])
    else:
        assert_allclose(found, ANSWERS[question], rtol=0, atol=1e-9)


def test_loading_imports_only_the_kinds_that_a_file_names(tmp_path):
    models = load_model(ESTIMATORS)
    save_model([models["Standardiser"], models["KnowledgeTransfer"]], tmp_path / "m.lupi")
    script = (
        "import sys, lupi_core, lupi_core.model.calibration; lupi_core.load_model('m.lupi'); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "lupi_core.model.scaling" in loaded.split()
    assert not {"numba", "lupi_core.lvq", "sklearn.svm", "sklearn.neighbors"} & set(loaded.split())
