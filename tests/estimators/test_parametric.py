"""Named distributions, against R's survreg and flexsurvreg."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import answers

from smaftsvm import InputError, SemiparamAFT

REFERENCE = answers("parametric")
DATA = pd.DataFrame(REFERENCE["data"], dtype=float)
PROFILES = pd.DataFrame(REFERENCE["profiles"])
FORMULAS = {
    "right": "Surv(time, status) ~ g + x",
    "left": "Surv(left_time, left_status, type='left') ~ g + x",
    "interval": "Surv(lower, upper, type='interval2') ~ g + x",
    "weights": "Surv(time, status) ~ g + x",
    "offset": "Surv(time, status) ~ g + x + offset(shift)",
    "intercept": "Surv(time, status) ~ 1",
    "delayed": "Surv(start, time, status) ~ g + x",
    "dispersion": "Surv(time, status) ~ g + x",
}
MODEL_OPTIONS = {
    "weights": {"weights": "w", "weight_type": "frequency"},
    "dispersion": {"dispersion": "g"},
}


def fit_case(dist, case="right", cov_type="nonrobust", **options):
    transform = "identity" if dist in ("normal", "logistic") else "log"
    options |= MODEL_OPTIONS.get(case, {})
    model = SemiparamAFT.from_formula(
        FORMULAS[case], DATA, resolution=0, transform=transform, **options
    )
    return model.fit(dist=dist, cov_type=cov_type)


def assert_predictions_match(results, expected):
    # The distribution is tabulated for prediction.
    quantiles = results.predict_quantile(PROFILES, REFERENCE["probabilities"])
    assert_allclose(quantiles, expected["quantiles"], rtol=1e-4, atol=1e-4)
    survival = results.predict_survival(PROFILES, REFERENCE["times"])
    assert_allclose(survival, expected["survival"], atol=1e-4)


@pytest.mark.parametrize("case", REFERENCE["survreg"]["weibull"])
@pytest.mark.parametrize("dist", REFERENCE["survreg"])
def test_estimates_equal_survreg(dist, case):
    results, expected = fit_case(dist, case), REFERENCE["survreg"][dist][case]
    assert results.converged
    for name in ("params", "scale", "llf", "aic", "bse"):
        assert_allclose(getattr(results, name), expected[name], rtol=0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("dist", REFERENCE["survreg"])
def test_predictions_equal_survreg(dist):
    assert_predictions_match(fit_case(dist), REFERENCE["survreg"][dist]["right"])


@pytest.mark.parametrize("name", REFERENCE["flexsurv"])
def test_fit_equals_flexsurv(name):
    results, expected = fit_case(*name.split("_")), REFERENCE["flexsurv"][name]
    assert results.converged
    assert_allclose([results.llf, results.aic], [expected["llf"], expected["aic"]], 0, 1e-6)
    # flexsurv uses a quasi-Newton optimizer and a numerical Hessian.
    assert_allclose(results.params, expected["params"], rtol=0, atol=1e-5)
    assert_allclose(results.bse, expected["bse"], rtol=1e-3)
    assert_predictions_match(results, expected)
    if name.endswith("dispersion"):
        ratio, lower, upper = np.log(results.spread_ratios().iloc[0, :3].astype(float))
        assert_allclose(ratio, expected["dispersion"], atol=1e-5)
        assert_allclose((upper - lower) / (2 * 1.959964), expected["dispersion_bse"], rtol=1e-3)


def test_sandwich_is_moderated_towards_the_model_variance():
    """The exponential fits badly, so its model variance is about twice the robust one."""
    expected = REFERENCE["survreg"]["exponential"]["right"]
    robust, model = np.square(expected["robust_bse"]), np.square(expected["bse"])
    variance = fit_case("exponential", cov_type="sandwich").bse ** 2
    assert ((robust < variance) & (variance < (robust + model) / 2)).all()


@pytest.mark.parametrize("dist", [name for name in REFERENCE["survreg"] if name != "exponential"])
def test_sandwich_is_near_survreg_robust(dist):
    """The small-sample corrections are of order p / events, or p / clusters."""
    expected = REFERENCE["survreg"][dist]["right"]
    assert_allclose(fit_case(dist, cov_type="sandwich").bse, expected["robust_bse"], rtol=0.05)
    clustered = fit_case(dist, cov_type="sandwich", groups="cluster")
    assert_allclose(clustered.bse, expected["cluster_bse"], rtol=0.05)


@pytest.mark.parametrize("dist", ["weibul", "normal", "", 1, ["weibull"]])
def test_unknown_or_unsuitable_dist_lists_the_choices(dist):
    with pytest.raises(InputError, match=r"'weibull', 'exponential'.*transform='identity'"):
        SemiparamAFT.from_formula(FORMULAS["right"], DATA).fit(dist=dist)


def test_log_time_family_is_rejected_on_the_identity_scale():
    model = SemiparamAFT.from_formula(FORMULAS["right"], DATA, transform="identity")
    with pytest.raises(InputError, match=r"one of 'normal', 'logistic', not 'weibull'"):
        model.fit(dist="weibull")


def test_exponential_rejects_dispersion():
    with pytest.raises(InputError, match='Use dist="weibull"'):
        fit_case("exponential", "dispersion")


@pytest.mark.parametrize(
    "options", [{"shrink": True}, {"loss": "gehan"}, {"censoring": "km"}, {"method": "quadprog"}]
)
def test_dist_rejects_the_options_of_other_estimators(options):
    with pytest.raises(InputError, match="maximum likelihood"):
        SemiparamAFT.from_formula(FORMULAS["right"], DATA).fit(dist="weibull", **options)


def test_nonrobust_covariance_needs_dist():
    with pytest.raises(InputError, match="dist"):
        SemiparamAFT.from_formula(FORMULAS["right"], DATA).fit(cov_type="nonrobust")
