"""Edited model files are refused before any compiled code reads them."""

import io
import json
import zipfile

import numpy as np
import pytest

from lupi_core import ModelFileError, NearestNeighbours, load_model, save_model
from lupi_core.storage import FORMAT_VERSION, archive, model_from_bytes
from lupi_core.storage.encoding import encode
from tests.core.test_released_models import ESTIMATORS, ROWS

MODELS = load_model(ESTIMATORS)
MODELS["NearestNeighbours"] = NearestNeighbours(3).fit(ROWS, ROWS[:, 0].argsort() % 3)
# What describes the training, and no prediction reads.
RECORDS = {"costs_", "n_iter_", "objective_", "support_", "thresholds_", "var_"}
MAY_BE_NAN = {"correcting_intercept_", "teacher_intercept_"}
ODD_VALUES = [None, True, -1, 0, 2, 10**9, 0.5, float("nan"), "", "poly", [], [1], {"pairs": []}]


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def file_of(model, arrays, compression=zipfile.ZIP_STORED):
    text = model if isinstance(model, str) else json.dumps(model)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as file:
        head = f'"format": "lupi-model", "format_version": {FORMAT_VERSION}'
        file.writestr("model.json", f'{{{head}, "model": {text}}}')
        for number, array in enumerate(arrays):
            file.writestr(f"arrays/{number}.npy", array if isinstance(array, bytes) else npy(array))
    return content.getvalue()


def load(*parts):
    return model_from_bytes(file_of(*parts), "edited.lupi")


def encoded(name):
    arrays = []
    return encode(MODELS[name], arrays), arrays


def places(node):
    """Yield every container in a description, with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def with_first(array, value):
    changed = array.copy()
    changed.flat[0] = value
    return changed


def spoilt(array, may_be_nan):
    yield from (array[:-1], array[None], array[..., :0])
    if array.dtype.kind == "f":
        yield from (with_first(array, np.inf), array.astype(str), array.astype(np.float16))
        if not may_be_nan:
            yield with_first(array, np.nan)
    else:
        yield with_first(array, 99 if array.dtype.kind == "i" else "zzz")


@pytest.mark.parametrize("name", [name for name in MODELS if name != "KNeighborsClassifier"])
def test_every_spoilt_array_is_refused(name):
    model, arrays = encoded(name)
    load(model, arrays)
    for node, key in places(model):
        entry = node[key]
        if not isinstance(entry, dict) or "array" not in entry:
            continue
        if key in RECORDS or key.startswith("initial_"):
            continue
        at = entry["array"]
        may_be_nan = key in MAY_BE_NAN or "n_samples_seen_" in node
        for array in spoilt(arrays[at], may_be_nan):
            # Only the correcting function reads these, and it checks their width itself.
            if key == "privileged_vectors_" and array.shape == (len(arrays[at]), 0):
                continue
            with pytest.raises(ModelFileError, match=r"edited\.lupi is a damaged"):
                load(model, [*arrays[:at], array, *arrays[at + 1 :]])


@pytest.mark.parametrize(
    ("name", "part", "stand_in", "message"),
    [
        ("TransformedBasis", "metric_", "KnowledgeTransfer", "takes 3 columns, not 5"),
        ("TransformedBasis", "classifier_", "Whitening", "cannot predict"),
        ("Calibrated", "classifier_", "Pipeline", "has other classes"),
        ("Distilled", "student_", "Standardiser", "cannot predict"),
    ],
)
def test_parts_that_are_sound_alone_must_agree(name, part, stand_in, message):
    model, arrays = encoded(name)
    model["state"][part] = encode(MODELS[stand_in], arrays)
    with pytest.raises(ModelFileError, match=message):
        load(model, arrays)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_a_fuzzed_file_is_refused_or_answers(name):
    rng, outcomes = np.random.default_rng(0), set()
    method = "predict" if hasattr(MODELS[name], "predict") else "transform"
    for _ in range(100):
        model, arrays = encoded(name)
        spots = list(places(model))
        (node, key), (other, other_key) = (spots[at] for at in rng.integers(len(spots), size=2))
        match rng.integers(4):
            case 0:
                del node[key]
            case 1:
                node[key] = json.loads(json.dumps(other[other_key]))
            case 2:
                node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
            case 3:
                at = rng.integers(len(arrays))
                content = bytearray(npy(arrays[at]))
                content[rng.integers(128)] = rng.integers(256)
                arrays[at] = bytes(content)
        try:
            loaded = load(model, arrays)
            answer = getattr(loaded, method)(ROWS)
        except ModelFileError:
            outcomes.add("refused")
        except (AttributeError, ValueError) as error:
            # A file may hold a model that was never fitted, or one for other rows.
            assert any(hint in str(error) for hint in ("fitted", "is expecting", method)), model
        else:
            outcomes.add("answered")
            assert len(answer) == len(ROWS)
            assert method == "predict" or np.isfinite(answer).all()
    assert outcomes == {"refused", "answered"}


def header(shape, kind="<f8"):
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        content, {"descr": kind, "fortran_order": False, "shape": shape}
    )
    return content.getvalue()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (([{"array": 0}] * 2000, [np.zeros(5000)]), "named more than once"),
        (({"array": 0}, [header((10**6, 10**6))]), "declares the shape"),
        (({"array": 0}, [header((10**12, 0))]), "declares the shape"),
        (({"array": 0}, [header((10**12,), "<U0")]), "has the type"),
        (("[" * 200 + "]" * 200, []), "limit of 100 levels"),
        (("[" * 10**5 + "]" * 10**5, []), "limit of 100 levels"),
        (({"array": 0}, [np.zeros(10**6)], zipfile.ZIP_DEFLATED), "limit of 20 times its size"),
        ((0, [], zipfile.ZIP_BZIP2), "neither stored nor deflated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused(parts, message):
    with pytest.raises(ModelFileError, match=message):
        load(*parts)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_DESCRIPTION_BYTES"])
def test_what_could_not_be_loaded_is_not_saved(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, limit, 100)
    with pytest.raises(ModelFileError, match="the limit of"):
        save_model(MODELS["GMLVQ"], tmp_path / "m.lupi")
    assert not list(tmp_path.iterdir())
