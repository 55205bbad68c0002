import io
import json
import pickle
import tarfile

import pytest
from numpy.testing import assert_allclose
from saved.write_example import HERE, compute_outputs, save_to_bytes

import smaftsvm


def iterate_examples():
    for path in sorted(HERE.glob("version*.tar.xz")):
        with tarfile.open(path) as bundle:
            files = {member.name: bundle.extractfile(member).read() for member in bundle}
        for name in (name[:-4] for name in files if name.endswith(".fit")):
            parts = [files[f"{name}.{kind}"] for kind in ("fit", "pickle", "json")]
            yield pytest.param(name, *parts, id=f"{path.name.split('.')[0]}-{name}")


@pytest.mark.parametrize(("name", "file", "pickled", "expected"), list(iterate_examples()))
def test_a_stored_fit_gives_the_same_numbers(name, file, pickled, expected):
    results = smaftsvm.load(io.BytesIO(file))
    assert save_to_bytes(pickle.loads(pickled)) == save_to_bytes(results)
    assert f"{results.params.iloc[0]:.4f}" in str(results.summary())
    actual = compute_outputs(name, smaftsvm.load(io.BytesIO(save_to_bytes(results))))
    for key, values in json.loads(expected).items():
        assert_allclose(actual[key], values, rtol=1e-8, atol=1e-10, err_msg=key)
