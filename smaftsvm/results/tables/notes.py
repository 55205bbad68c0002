"""The notes under the summary's tables."""

from collections.abc import Sequence

import numpy as np

from smaftsvm.inference.records import EQUAL_SCALE, NO_EFFECT, TermTest
from smaftsvm.results.tables.coefficients import Coefficients
from smaftsvm.results.tables.method_notes import describe_estimator
from smaftsvm.results.tables.term_tests import get_score_tests, list_varying_terms
from smaftsvm.storage.record import Record


def is_median_in_tail(record: Record) -> bool:
    """Return whether the error distribution's median exceeds every training residual."""
    return (
        bool(record.fit.distribution.quantile(0.5) > record.fit.distribution.reach)
        and "dist" not in record.fit.settings
    )


def _find_scale_test(record: Record) -> TermTest | None:
    return next((test for test in record.tests if test.hypothesis == EQUAL_SCALE), None)


def has_scale_table(record: Record) -> bool:
    """Return whether the scale has a formula, or else varies significantly with a covariate."""
    submodel = record.fit.ancillary.get("dispersion")
    if submodel is None or "departure" in record.fit.ancillary:
        return False
    return submodel.column_indices is None or bool(
        (test := _find_scale_test(record)) and test.pvalue < 0.05
    )


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _list_warnings(record: Record, linear: Coefficients, untested: list[str]) -> list[str]:
    """Return the warnings about the validity of the tables."""
    fit, lines = record.fit, []
    if not fit.converged:
        lines.append("The fit did not converge; do not rely on these estimates.")
    if "caveat" in fit.settings:
        lines.append(str(fit.settings["caveat"]))
    if is_median_in_tail(record):
        lines.append(
            "(t) Follow-up ends before the median of the error distribution, so the intercept "
            "and predicted medians rest on a parametric tail."
        )
    if record.estimate.draws is None:
        lines.append("No standard errors or confidence intervals: the fit used cov_type='none'.")
    if single_cluster_names := [
        linear.names[index] for index in np.flatnonzero(np.isnan(linear.df)).tolist()
    ]:
        lines.append(
            f"No confidence interval for {_format_names(single_cluster_names)}: the estimate "
            "rests on a single cluster."
        )
    if untested:
        unit_name = "clusters" if record.sample_info.n_clusters else "independent rows or draws"
        lines.append(
            f"No test of {_format_names(untested)}: too few {unit_name} for so many columns."
        )
    return lines


def _list_interpretation_notes(record: Record) -> list[str]:
    """Return the notes on the estimand and on how the times were interpreted."""
    fit, lines = record.fit, describe_estimator(record.fit)
    if fit.settings.get("own_quantile"):
        lines.append(f"The coefficients describe the {fit.quantile:g} quantile of time alone.")
    elif fit.quantile != 0.5:
        lines.append(
            f"The Kaplan-Meier curve never falls to one half, so slopes are effects on the "
            f"{fit.quantile:g} quantile: the time by which {100 * fit.quantile:g}% have failed."
        )
    if cure := fit.ancillary.get("cure"):
        reason = (
            "" if cure.column_indices is None else ", since follow-up shows a plateau that varies"
        )
        cure_fraction = 1 / (1 + np.exp(-cure.coef[0]))
        lines.append(
            f"The model has a cure fraction{reason}: {cure_fraction:.0%} at the covariate means. "
            "Time ratios describe only those who will fail."
        )
    if fit.settings.get("law") == "rigid":
        lines.append(
            "The error distribution is fixed as log-logistic. A flexible one attenuated the "
            "effects, to fit a feature at one time for all subjects; if no subject could fail "
            "before some time, give it as the entry time."
        )
    if "visits" in fit.settings:
        lines.append(
            f"Most events are tied at {fit.settings['visits']} times, which are read as visits: "
            "each fell after the event time before it. resolution=0 takes them as exact."
        )
    elif record.encoder.outcome.resolution:
        lines.append(_describe_rounding(record))
    return lines


def _describe_rounding(record: Record) -> str:
    """Return the note that states how the recorded times were interpreted."""
    surv = record.encoder.outcome
    step, half = f"{surv.resolution:.4g}", f"{surv.resolution / 2:.4g}"
    description = {
        "up": f"rounded up: t means t - {step} to t",
        "down": f"rounded down: t means t to t + {step}",
        "nearest": f"rounded to the nearest {step}: t means t - {half} to t + {half}",
        "midpoint": f"midpoints: t means t - {half} to t + {half}",
    }[surv.rounding]
    if surv.zero_placeholder:
        description += f", and {surv.zero_placeholder:g} is a placeholder for 0"
    return f"Times are read as {description}. Set rounding=, or resolution=0 for exact times."


def _list_table_notes(record: Record) -> list[str]:
    """Return the notes that explain entries of the tables."""
    lines, smooths = [], record.fit.smooths
    reasons = [
        f"{count} ({reason})" for reason, count in record.sample_info.dropped.items() if count
    ]
    if reasons:
        lines.append(f"Dropped rows: {', '.join(reasons)}.")
    if get_score_tests(record, NO_EFFECT).keys() & record.encoder.terms.keys():
        has_interactions = any(len(block.factors) > 1 for block in record.encoder.linear.blocks)
        lines.append(
            "Terms are tested by robust score tests"
            + ("; that of a main effect includes its interactions." if has_interactions else ".")
        )
    if record.encoder.dispersion:
        lines.append(f"Scale (dispersion) formula: {record.encoder.dispersion}")
    if any(smooth.features.warped for smooth in smooths):
        lines.append("Warped: skewed inputs were transformed before the kernel was applied.")
    if any(smooth.capped for smooth in smooths):
        lines.append(
            "Capped: the kernel was truncated at the rank limit; raise it with s(..., rank=)."
        )
    return lines


def _describe_scale_test(record: Record) -> list[str]:
    """Return the test of equal scale, with the formula to use if the model needs one."""
    if (test := _find_scale_test(record)) is None:
        return []
    encoder, submodel = record.encoder, record.fit.ancillary.get("dispersion")
    p = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.3f}"
    subject = (
        "Test of the dispersion formula"
        if encoder.dispersion
        else "Test of constant effects over quantiles"
    )
    if not test.pvalue < 0.05:
        return [f"{subject}: {p}, no evidence against it."]
    if "departure" in record.fit.ancillary:
        effect = "time ratio" if record.logged else "effect"
        return [
            f"{subject}: {p}. The {effect} of {_format_names(list_varying_terms(record))} is not "
            "constant, so the coefficient is an average over the observed events. Effects at a "
            "quantile are those of a subject at the mean of the other terms."
        ]
    if submodel is not None and submodel.column_indices is not None:
        return [
            f"{subject}: {p}. The scale varies, most clearly with {test.term}, so effects "
            "differ between quantiles; see time_ratios(quantile=)."
        ]
    matching_terms = (
        term
        for term, columns in encoder.terms.items()
        if any(encoder.linear_names[column] == test.term for column in columns)
    )
    term = next(matching_terms, test.term)
    formula = " + ".join(dict.fromkeys([*encoder.dispersion_terms, term]))
    quoted = repr(formula) if '"' in formula else f'"{formula}"'
    return [
        f"{subject}: {p}. The scale varies with {term}, which can bias the effects; "
        f"consider dispersion={quoted}."
    ]


def list_notes(record: Record, linear: Coefficients, untested: list[str]) -> list[str]:
    """Return all the notes, given the linear coefficients and the terms that have no test."""
    parts = (
        _list_warnings(record, linear, untested),
        _list_interpretation_notes(record),
        _list_table_notes(record),
    )
    return [*(line for part in parts for line in part), *_describe_scale_test(record)]


def list_pooled_notes(records: Sequence[Record]) -> list[str]:
    """Return the notes of fits to imputed data: all warnings, and the first fit's notes."""
    warnings = [
        line for record in records for line in _list_warnings(record, Coefficients.of(record), [])
    ]
    method = (
        "Pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom. FMI is the "
        "fraction of missing information."
    )
    curves = ["smooth_frame() gives the pooled smooths."] * bool(records[0].fit.smooths)
    return [*dict.fromkeys(warnings), *_list_interpretation_notes(records[0]), method, *curves]
