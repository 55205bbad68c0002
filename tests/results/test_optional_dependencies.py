"""matplotlib and scikit-learn are optional."""

import subprocess
import sys

import numpy as np

COEF, SD = np.array([1, 0.3, -0.4, 0.5]), np.array([0.1, 0.1, 0.2, 0.25])


def test_extras_are_not_imported_and_are_named_when_missing():
    script = """
import sys, smaftsvm
from smaftsvm.results.plots.canvas import get_axes
assert not {"matplotlib", "sklearn", "statsmodels.api"} & set(sys.modules)
sys.modules["matplotlib"] = sys.modules["sklearn"] = None
for call in (lambda: get_axes(None), lambda: __import__("smaftsvm.sklearn")):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert 'pip install ".[plot]"' in run.stdout
    assert 'pip install ".[sklearn]"' in run.stdout
