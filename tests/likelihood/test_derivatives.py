"""The analytic derivatives of the log likelihood, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from smaftsvm.data.outcome import Outcome
from smaftsvm.distributions.links import ExtremeValueLink, LogGammaLink, LogisticLink, NormalLink
from smaftsvm.distributions.transformation import Transformation
from smaftsvm.likelihood import observations
from smaftsvm.likelihood.episodes import Episodes
from smaftsvm.likelihood.free_shape import FreeShapeLikelihood
from smaftsvm.likelihood.log_likelihood import LogLikelihood

ROW_COUNT = 90
SPLINE = Transformation(np.array([-2.0, -1.2, -0.3, 0.1, 0.9, 1.7]))
LINKS = [ExtremeValueLink(), LogisticLink(), NormalLink(), LogGammaLink(0.6), LogGammaLink(-0.4)]


def build_mixed_outcome(rng):
    """Exact, right-, left- and interval-censored rows, a third of them left-truncated."""
    lower, kind = rng.normal(size=ROW_COUNT), np.arange(ROW_COUNT) % 4
    upper = np.choose(kind, [lower, np.inf, lower, lower + rng.uniform(0.2, 1, ROW_COUNT)])
    lower = np.where(kind == 2, -np.inf, lower)
    return Outcome(lower, upper, np.where(np.arange(ROW_COUNT) % 3, -np.inf, lower - 0.5)), None


def build_episode_outcome(rng):
    """Three episodes for each subject, the last after a gap and ending in an interval or event."""
    stop = rng.uniform(0.3, 1, (ROW_COUNT // 3, 3)).cumsum(axis=1)
    start = np.column_stack([0 * stop[:, 0], stop[:, 0], stop[:, 1] + 0.1]).ravel()
    lower, index = np.log(stop.ravel()), np.arange(ROW_COUNT)
    upper = np.where(index % 3 == 2, lower + 0.3 * (index % 2), np.inf)
    entry = np.log(start, out=np.full(ROW_COUNT, -np.inf), where=start > 0)
    return Outcome(lower, upper, entry), Episodes(index // 3 * 3, start)


def build_likelihood(build_outcome, link, transformation=SPLINE, kind=LogLikelihood):
    rng = np.random.default_rng(0)
    (outcome, episodes), weights = build_outcome(rng), rng.uniform(0.5, 2, ROW_COUNT)
    names = ["location", "scale", "shift", "hazard", "cure"]
    likelihood = kind(
        observations.build_observations(outcome, weights, episodes, 0.0),
        weights,
        link,
        transformation,
        {name: rng.normal(size=(ROW_COUNT, 2)) for name in names},
        {"location": rng.normal(0, 0.1, ROW_COUNT), "scale": 0.7, "hazard": 0.3},
    )
    return likelihood, rng.normal(0, 0.1, 10 + transformation.size + (kind is not LogLikelihood))


def differentiate(function, params, step=1e-5):
    steps = step * np.eye(len(params))
    return np.array([function(params + one) - function(params - one) for one in steps]).T / (
        2 * step
    )


def assert_derivatives_match(likelihood, params, tolerance=1e-6):
    derivatives = likelihood.evaluate(params)
    scores = np.vstack([scores for _, scores in likelihood.iterate_scores(params)])
    assert_allclose(likelihood.weights @ scores, derivatives.gradient, atol=1e-9)
    expected = differentiate(lambda at: likelihood.evaluate(at).value, params)
    assert_allclose(derivatives.gradient, expected, rtol=tolerance, atol=tolerance)
    expected = differentiate(lambda at: likelihood.evaluate(at).gradient, params)
    assert_allclose(derivatives.information, -expected, rtol=tolerance, atol=10 * tolerance)


@pytest.mark.parametrize("build_outcome", [build_mixed_outcome, build_episode_outcome])
@pytest.mark.parametrize("transformation", [SPLINE, Transformation.linear()])
@pytest.mark.parametrize("link", LINKS)
def test_derivatives_match_finite_differences(build_outcome, transformation, link):
    assert_derivatives_match(*build_likelihood(build_outcome, link, transformation))


@pytest.mark.parametrize("build_outcome", [build_mixed_outcome, build_episode_outcome])
def test_a_density_is_the_limit_of_narrow_intervals(build_outcome):
    def build_intervals(rng):
        outcome, episodes = build_outcome(rng)
        upper = outcome.upper + 1e-7 * (outcome.lower == outcome.upper)
        return replace(outcome, upper=upper), episodes

    likelihood, params = build_likelihood(build_outcome, LogisticLink())
    intervals, _ = build_likelihood(build_intervals, LogisticLink())
    is_exact = np.equal(
        *[
            getattr(build_outcome(np.random.default_rng(0))[0], bound)
            for bound in ("lower", "upper")
        ]
    )
    expected = intervals.evaluate(params).row_values - np.log(1e-7) * is_exact
    assert_allclose(likelihood.evaluate(params).row_values, expected, atol=1e-5)


def test_shape_derivatives_match_finite_differences():
    arguments = build_mixed_outcome, NormalLink(), Transformation.linear(), FreeShapeLikelihood
    assert_derivatives_match(*build_likelihood(*arguments), tolerance=1e-4)


@pytest.mark.parametrize("build_outcome", [build_mixed_outcome, build_episode_outcome])
def test_rank_equations_are_the_scores_of_a_shift(build_outcome):
    likelihood, params = build_likelihood(build_outcome, LogisticLink())
    inverse_scale = np.exp(-likelihood.compute_predictors(params)["scale"])
    designs = likelihood.designs | {
        "shift": likelihood.designs["location"] * inverse_scale[:, None]
    }
    params[4:6] = 0.0
    expected = replace(likelihood, designs=designs).evaluate(params).gradient[4:6]
    del designs["shift"]
    ranks, params = (
        replace(likelihood, designs=designs, rank_score_unit=3.0),
        np.delete(params, [4, 5]),
    )
    derivatives = ranks.evaluate(params)
    assert_allclose(derivatives.gradient[:2], 3 * expected)
    jacobian = differentiate(lambda at: ranks.evaluate(at).gradient, params)
    assert_allclose(derivatives.information, -jacobian, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("build_outcome", [build_mixed_outcome, build_episode_outcome])
def test_batches_do_not_change_the_derivatives(build_outcome, monkeypatch):
    likelihood, params = build_likelihood(build_outcome, LogisticLink())
    monkeypatch.setattr(observations, "BATCH_SIZE", 7)
    batched, _ = build_likelihood(build_outcome, LogisticLink())
    assert len(batched.observations.batches) > 10
    assert_allclose(batched.evaluate(params).information, likelihood.evaluate(params).information)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (ExtremeValueLink(), stats.gumbel_l()),
        (LogisticLink(), stats.logistic()),
        (NormalLink(), stats.norm()),
        (LogGammaLink(0.0), stats.norm()),
        (LogGammaLink(0.5), stats.loggamma(4, -2 * np.log(4), 2)),
        (LogGammaLink(-1.0), stats.gumbel_r()),
    ],
)
def test_links_match_scipy(link, expected):
    z = np.linspace(-3, 3, 13)
    values = link.evaluate(z)
    assert_allclose(values.cumulative_hazard, -expected.logsf(z), rtol=1e-5)
    assert_allclose(values.log_hazard, expected.logpdf(z) - expected.logsf(z), atol=1e-5)
