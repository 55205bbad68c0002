"""The priors, limits and corrections of the search, each on a case that it determines."""

from dataclasses import replace

import numpy as np
import pytest
from known_model import NOISE, dataset_of, errors, tune
from numpy.testing import assert_allclose

from smaftsvm.data.covariates import SmoothInput, SmoothSpec
from smaftsvm.data.weighted_response import WeightedResponse
from smaftsvm.smoothing.design_effect import estimate_cluster_effect
from smaftsvm.smoothing.search import (
    CandidateScores,
    average_candidate,
    average_penalty,
    compute_posterior,
    search_candidates,
)
from smaftsvm.smoothing.tuner import Search, Tuner
from smaftsvm.smoothing.working import WorkingRegression
from smaftsvm.support.linalg import orient_columns
from smaftsvm.terms.bins import build_bins
from smaftsvm.terms.design import Design
from smaftsvm.terms.interface import BandwidthGrid, Candidate
from smaftsvm.terms.kernel_term import Term

GRID = np.array([1.0, 32.0, 1024.0])


def make_scores(candidate, score=(0, 0, 0), allowed=True):
    edf = np.arange(3.0)
    return CandidateScores(candidate, GRID, edf, edf, np.array(score, float), np.full(3, allowed))


def make_term(z):
    return Term(SmoothInput("s", ("z",), z[:, None], SmoothSpec()), np.ones(len(z)), [])


def test_a_flat_likelihood_selects_the_prior_mean():
    candidate_scores = [make_scores(Candidate(step)) for step in range(-9, 6)]
    assert (
        0.9
        < average_candidate(candidate_scores, compute_posterior(candidate_scores).sum(axis=1)).step
        < 1.2
    )
    # The prior doubles at each C, so the mean df is (2 + 8) / 7.
    assert average_penalty(candidate_scores[0]) == pytest.approx(32 ** (10 / 7))


def test_if_no_fit_is_allowed_the_smallest_edf_is_selected():
    assert average_penalty(make_scores(Candidate(), (9, 5, 0), allowed=False)) == pytest.approx(1)


def test_a_subsample_cannot_select_the_linear_candidate():
    rng = np.random.default_rng(0)
    z, w, v = rng.uniform(size=(3, 6000))
    tuned = tune("s(z, w, v, rank=30)", 9 * z + errors(rng, 6000) / 9, z=z, w=w, v=v)
    assert tuned.candidate_scores[0][-1].candidate.step <= 3


@pytest.mark.parametrize(("lack_of_fit", "is_evaluated"), [(0.0, False), (2.0, True)])
def test_weak_lack_of_fit_adds_rough_candidates(lack_of_fit, is_evaluated):
    rough_candidate = Candidate(2.5, False, "exponential")
    candidate_scores = search_candidates(
        (BandwidthGrid(False, -2, -9, (rough_candidate,)),),
        lambda candidate: make_scores(candidate, (9, abs(candidate.step - 1), 9)),
        lambda candidate, C: lack_of_fit,
    )
    assert (rough_candidate in [entry.candidate for entry in candidate_scores]) == is_evaluated


def test_the_dispersion_is_corrected_for_fitted_degrees_of_freedom():
    ones, y = np.ones(40), np.arange(40.0)
    working = WorkingRegression(WeightedResponse(y, ones > 0, ones), y, ones, NOISE, 1.0, "squared")
    search = Search("reml", dataset_of("1", y), 0, None)
    tuner = Tuner(working, Design.of(ones[:, None], []), np.zeros(1), 10.0, search)
    assert tuner.dispersion == pytest.approx(NOISE * 40 / 30)


def test_the_search_inflates_edf_but_the_reported_gacv_does_not():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=80)
    entry = tune("s(z)", z + errors(rng, 80), criterion="gacv", z=z).candidate_scores[0][3]
    assert_allclose(entry.score, entry.gacv * ((80 - entry.edf) / (80 - 1.4 * entry.edf)) ** 2)


def test_the_design_effect_of_duplicate_rows_is_their_multiplicity():
    rng = np.random.default_rng(0)
    z, score = np.tile(rng.normal(size=(2, 50)), 3)
    rows = WeightedResponse(score, np.ones(150, bool), np.ones(150))
    design = Design.of(np.ones((150, 1)), [make_term(z).rough_block(1e-3)])
    assert estimate_cluster_effect(rows, design, score) == pytest.approx(3)
    clusters = replace(rows, groups=np.arange(150) % 50)
    assert estimate_cluster_effect(clusters, design, score) == pytest.approx(3)


def test_the_input_transform_preserves_bin_resolution_with_an_outlier():
    z = np.append(np.random.default_rng(0).normal(size=5000), 1e3)
    bins = build_bins(z[:, None], np.ones(len(z)), 96)
    assert bins.input_transform is not None
    assert np.abs(bins.points[bins.codes, 0] - z)[np.abs(z) < 1].max() < 0.012


def test_the_prior_keeps_its_variance_across_a_gap():
    z = np.random.default_rng(0).normal(np.repeat([-2, 2], 100), 0.1)
    features = make_term(z).block(Candidate(-2)).features
    kernel = features.transform(np.zeros((1, 1)))[0] + features.trend[:, 0]
    assert kernel @ kernel == pytest.approx(1, abs=1e-4)


def test_an_unpenalized_linear_function_is_not_duplicated():
    rng = np.random.default_rng(0)
    g = rng.integers(0, 2, 400)
    z = rng.normal(2 * g)
    tuned = tune("x + g + s(z, by=g)", errors(rng, 400), x=z + rng.normal(size=400), g=g, z=z)
    assert [block.features.free for block in tuned.design.blocks] == [1, 1]


def test_an_eigenvector_has_one_sign():
    directions = np.random.default_rng(0).normal(size=(5, 3))
    assert_allclose(orient_columns(-directions), orient_columns(directions))
