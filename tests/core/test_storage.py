import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import lupi_core as lupi
from lupi_core import ModelFileError, load_model, save_model
from lupi_core.routing import fit_with, taken_by
from tests.problems import hidden_subspace

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        lupi.GMLVQ({"a": 1, "b": 2, "c": 1}, random_state=np.random.RandomState(0)),
        lupi.GRLVQ(),
        lupi.LVQ1(),
        lupi.TransformedBasis(lupi.MetricFusion(), KNeighborsClassifier(3, weights="distance")),
        lupi.TransformedBasis(lupi.KnowledgeTransfer(20), LogisticRegression()),
        lupi.ExtendedGMLVQ(lupi.PrivilegedITML(), lupi.GMLVQ(2)),
        lupi.Calibrated(lupi.SVMPlus()),
        lupi.DSVMPlus(),
        make_pipeline(StandardScaler(), SVC(C=3)),
        SVC(kernel="poly", break_ties=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_model_answers_as_before(model, classes, tmp_path):
    X, codes, Z = hidden_subspace(400, m=4, classes=classes)
    y = np.array(["a", "b", "c"], dtype=object)[codes]
    model = fit_with(clone(model), X[:150], y[:150], **taken_by(model, {"privileged": Z[:150]}))
    save_model(model, tmp_path / "m.lupi")
    loaded = load_model(tmp_path / "m.lupi")
    assert_array_equal(loaded.predict(X), model.predict(X))
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X), atol=1e-10)


@pytest.fixture
def saved(tmp_path):
    X, y, _ = hidden_subspace(60)
    save_model(lupi.GMLVQ().fit(X, y), tmp_path / "m.lupi")
    return tmp_path / "m.lupi"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_every_truncation_and_flipped_byte_is_refused_or_harmless(saved):
    whole, original = saved.read_bytes(), load_model(saved)
    for place in range(0, len(whole), 23):
        saved.write_bytes(whole[:place])
        with pytest.raises(ModelFileError, match=r"truncated|not a lupi model"):
            load_model(saved)
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_array_equal(load_model(saved).prototypes_, original.prototypes_)
        except ModelFileError:
            continue


def test_foreign_and_newer_files_are_refused(saved, tmp_path):
    (tmp_path / "p").write_bytes(pickle.dumps(lupi.GMLVQ()))
    np.savez(tmp_path / "z.npz", a=[1])
    for name in ("p", "z.npz"):
        with pytest.raises(ModelFileError, match="is not a lupi model"):
            load_model(tmp_path / name)
    rewrite(saved, "model.json", lambda text: json.dumps(json.loads(text) | {"format_version": 9}))
    with pytest.raises(ModelFileError, match=r"format 9.*upgrade"):
        load_model(saved)


def test_only_known_classes_and_plain_arrays_are_loaded(saved):
    whole, pickled = saved.read_bytes(), io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    rewrite(saved, "arrays/0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ModelFileError, match="damaged"):
        load_model(saved)
    saved.write_bytes(whole)
    rewrite(saved, "model.json", lambda text: text.replace(b'"GMLVQ"', b'"pathlib.Path"'))
    with pytest.raises(ModelFileError, match="does not know"):
        load_model(saved)


def test_a_model_that_needs_pickle_is_refused_and_the_earlier_file_stays(saved):
    before = saved.read_bytes()
    with pytest.raises(ModelFileError, match="RandomForestClassifier cannot be saved"):
        save_model(RandomForestClassifier(), saved)
    assert saved.read_bytes() == before and len(list(saved.parent.iterdir())) == 1
