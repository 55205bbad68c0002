"""Every kind of outcome, against R's fits of models that hold; see reference/outcomes.R."""

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from outcome_cases import INTERVAL, START_STOP, Case

from smaftsvm import SemiparamAFT, cumulative_incidence, datasets

ANSWERS = reference.answers("outcomes")
NEPHROPATHY = 'Surv(left, right, type="interval2")'


@pytest.mark.parametrize(
    ("name", "outcome", "options"),
    [
        ("interval", INTERVAL, {}),
        ("one visit", INTERVAL, {}),
        ("left", 'Surv(stop, status, type="left")', {}),
        ("delayed", START_STOP, {}),
        ("changing", START_STOP, {"id": "id"}),
        ("cure", "Surv(stop, status)", {"cure": "g"}),
    ],
)
def test_effects_agree_with_survreg_and_flexsurv(name, outcome, options):
    answer = ANSWERS[name]
    data = pd.DataFrame(answer["data"], dtype=float)
    results = Case(outcome, data, options).model(dispersion="1").fit()
    coef, se = results.params.to_numpy()[1:], results.bse.to_numpy()[1:]
    if name == "cure":
        odds = np.log(results.cure_ratios().loc["g"])
        coef = np.append(coef, odds.iloc[0])
        se = np.append(se, (odds["ci_upper"] - odds["ci_lower"]) / 3.92)
    assert_allclose((coef - answer["coef"]) / answer["se"], 0, atol=0.6)
    assert_allclose(se, answer["se"], rtol=0.2)


def test_intervals_without_covariates_follow_turnbulls_curve():
    answer, data = ANSWERS["turnbull"], datasets.load_nephropathy()
    # The reference curve counts an event recorded at t as having happened by t.
    results = SemiparamAFT.from_formula(f"{NEPHROPATHY} ~ 1", data, rounding="up").fit()
    found, survival = (
        results.predict_survival(data[:1], answer["times"]),
        np.array(answer["survival"]),
    )
    errors = np.sqrt(survival * (1 - survival) / len(data))
    assert_allclose((found.iloc[0] - survival) / errors, 0, atol=1.5)


def test_incidences_agree_with_cmprsk():
    answer, data = ANSWERS["incidence"], datasets.load_mgus2()
    data["time"] = data["ptime"].where(data["pstat"] == 1, data["futime"])
    causes = {"malignancy": "pstat == 1", "death": "(pstat == 0) & (death == 1)"}
    fits = {
        name: SemiparamAFT.from_formula(f"Surv(time, {event}) ~ sex", data).fit()
        for name, event in causes.items()
    }
    table = cumulative_incidence(fits, pd.DataFrame({"sex": ["F", "M"]}), answer["times"])
    found = table["incidence"].to_numpy().reshape(2, 2, -1).swapaxes(0, 1).reshape(4, -1)
    assert_allclose((found - answer["incidence"]) / answer["se"], 0, atol=2)


@pytest.mark.parametrize(
    ("load", "outcome", "options", "subjects", "events"),
    [
        (datasets.load_heart, "Surv(start, stop, event) ~ transplant", {"id": "id"}, 103, 75),
        (datasets.load_mgus2, "Surv(age, age + futime / 12, death) ~ sex", {}, 1384, 963),
        (datasets.load_nwtco, "Surv(edrel, rel) ~ histol", {}, 4028, 571),
        (datasets.load_nephropathy, f"{NEPHROPATHY} ~ gender", {}, 731, 731),
    ],
)
def test_shipped_datasets_have_their_published_sizes(load, outcome, options, subjects, events):
    results = SemiparamAFT.from_formula(outcome, load(), **options).fit(cov_type="none")
    assert (results.nobs, results.n_events) == (subjects, events)
    assert "cure" not in results.record.fit.ancillary
