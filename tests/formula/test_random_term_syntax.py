"""Parsing and validation of ``ridge()`` and ``re()`` terms."""

import numpy as np
import pandas as pd
import pytest

from smaftsvm import PLSAFT, BuckleyJames, InputError, SemiparamAFT

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(90, 4)), columns=["a", "b", "c", "odd name"]).assign(
    t=rng.exponential(size=90), d=rng.random(90) < 0.8, g=list("uvw") * 30, k=np.arange(90) // 9
)


def build_model(terms, frame=FRAME, kind=SemiparamAFT, **options):
    return kind.from_formula(f"Surv(t, d) ~ {terms}", frame, **options)


@pytest.mark.parametrize(
    ("terms", "penalized"),
    [
        ("a + ridge(b, g)", {"b", "g[T.v]", "g[T.w]"}),
        ("ridge(a*b) + c", {"a", "b", "a:b"}),
        ("ridge(np.maximum(a, b), c)", {"np.maximum(a, b)", "c"}),
        ("np.exp(a) + s(b) + ridge(.) + re(k) - g", {"c", 'Q("odd name")'}),
        (
            "offset(a) + ridge(.) + ridge(b, C(g)) - k",
            {"b", "c", 'Q("odd name")', "C(g)[T.v]", "C(g)[T.w]"},
        ),
    ],
)
def test_a_ridge_penalizes_the_listed_columns(terms, penalized):
    dataset = build_model(terms).prepared.dataset
    actual = {
        dataset.linear_names[j].replace("'", '"')
        for indices in dataset.ridges.values()
        for j in indices
    }
    assert actual == penalized


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("ridge()", {}, "takes covariates"),
        ("ridge(a, theta=1)", {}, "no options"),
        ("ridge(s(a))", {}, "takes linear terms"),
        ("a + ridge(a, b)", {}, "a is in ridge"),
        (". + ridge(.)", {}, "No column is left"),
        ("ridge(a, t)", {}, "is the outcome"),
        ("ridge(a, absent)", {}, "absent"),
        ("ridge(a):ridge(b)", {}, "terms of their own"),
        ("a:re(k)", {}, "terms of their own"),
        ("re(k, g)", {}, "one column"),
        ("re(k:g)", {}, "one column"),
        ("re(k) + re(C(k))", {}, "repeated"),
        ("re(a)", {}, "some with several rows"),
        ("a", {"dispersion": "re(k)"}, "linear terms only"),
        ("a + (1 | k)", {}, r"re\(g\)"),
        ("re(k)", {"kind": BuckleyJames}, "Use SemiparamAFT"),
        ("ridge(a, b)", {"kind": PLSAFT}, "Use SemiparamAFT"),
    ],
)
def test_misuse_raises(terms, options, message):
    with pytest.raises(InputError, match=message):
        build_model(terms, **options)


def test_random_terms_require_the_default_estimator():
    with pytest.raises(InputError, match="default estimator"):
        build_model("a + re(k)").fit(loss="huber")


def test_columns_outside_a_ridge_must_still_be_estimable():
    collinear = FRAME.assign(twin=2 * FRAME.a)
    assert build_model("b + ridge(a, twin)", collinear).fit().converged
    assert build_model("a + twin", collinear).fit(shrink=True).converged
    with pytest.raises(InputError, match="collinear"):
        build_model("a + twin + ridge(b, c)", collinear).fit()
