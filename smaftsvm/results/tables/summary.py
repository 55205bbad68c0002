"""The tables of the summary."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.inference.records import LINEAR, NO_EFFECT
from smaftsvm.results.labels import Labels
from smaftsvm.results.tables import notes
from smaftsvm.results.tables.coefficients import Coefficients, estimate_quantile_effects
from smaftsvm.results.tables.joint_tests import JointTest, compute_joint_test
from smaftsvm.results.tables.method_notes import get_estimator_labels
from smaftsvm.results.tables.pooled_coefficients import pool_coefficients
from smaftsvm.results.tables.rendering import AFTSummary, TextTable
from smaftsvm.results.tables.term_tests import (
    get_score_tests,
    list_unscored_terms,
    list_varying_terms,
)
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array

_SETTING_LABELS = {
    "method": "Backend",
    "censoring": "Censoring",
    "loss": "Loss",
    "delta": "Huber width",
    "criterion": "Criterion",
    "n_components": "Components",
    "ridge": "Ridge penalty",
}
_QUANTILE_LEVELS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75])


def summarize(
    record: Record, alpha: float, title: str | None, max_rows: int, labels: Any = None
) -> AFTSummary:
    """Return the tables and notes that describe a fit."""
    if max_rows < 1:
        raise InputError(f"max_rows must be at least 1; got {max_rows!r}.")
    block, fit = Coefficients.of(record), record.fit
    labeler, interval_headers = Labels(record, labels), _format_interval_headers(alpha)
    rows = [
        (labeler.term(name), values)
        for name, values in _select_largest_rows(record, block, alpha, max_rows)
    ]
    statistic_name = "z" if np.isinf(block.df).all() else "t"
    tables = [
        _tabulate_overview(record),
        _tabulate_coefficients(record, rows, interval_headers, statistic_name),
    ]
    ratios = {"time ratio": rows[1:] if record.logged else []}
    if notes.has_scale_table(record):
        ratios["scale ratio"] = _list_rows(Coefficients.of(record, "dispersion"), alpha, labeler)[
            :max_rows
        ]
    ratios["cure odds ratio"] = _list_rows(Coefficients.of(record, "cure"), alpha, labeler)[1:][
        :max_rows
    ]
    tables += [
        _tabulate_ratios(ratio_rows, name, interval_headers, statistic_name)
        for name, ratio_rows in ratios.items()
        if ratio_rows
    ]
    if varying := _list_quantile_rows(record, alpha, labeler)[:max_rows]:
        tables.append(_tabulate_quantile_effects(record, varying, interval_headers, statistic_name))
    if fit.smooths:
        tables.append(_tabulate_smooths(record, labeler))
    if fit.shrunken:
        terms = [
            [
                term.name,
                f"{term.size}",
                *map(_format_number, (term.variance, term.variance**0.5)),
                f"{term.edf:.2f}",
            ]
            for term in fit.shrunken
        ]
        tables.append(TextTable(terms, ["", "size", "variance", "sd", "edf"]))
    if tests := [
        (labeler.term(name), null, test) for name, null, test in _list_tests(record, max_rows)
    ]:
        tables.append(_tabulate_tests(tests))

    lines = notes.list_notes(
        record, block, [name for name, _, test in tests if np.isnan(test.pvalue)]
    )
    if len(rows) < len(block.names):
        size = "size" if record.estimate.draws is None else f"|{statistic_name}|"
        size += ", those outside a ridge first" * bool(fit.shrunken)
        lines.append(
            f"Showing the {len(rows) - 1:,} of {len(block.names) - 1:,} coefficients with the "
            f"largest {size}; params has them all."
        )
    return AFTSummary(
        title or f"{record.sample_info.model_name} Results", _format_formula(record), tables, lines
    )


def summarize_pooled(
    records: Sequence[Record],
    missing_information: Array,
    alpha: float,
    title: str | None,
    labels: Any,
) -> AFTSummary:
    """Return the pooled tables; `missing_information` has each coefficient's FMI."""
    record, interval_headers = records[0], _format_interval_headers(alpha)
    sample_info, labeler = record.sample_info, Labels(record, labels)
    rows = _list_rows(pool_coefficients(records), alpha, labeler)
    overview = [
        ["Subjects:", f"{sample_info.nobs}", "Imputations:", f"{len(records)}"],
        ["Events:", f"{sample_info.n_events}", "Clusters:", f"{sample_info.n_clusters or 'none'}"],
    ]
    table = _tabulate_coefficients(record, rows, interval_headers, "t")
    cells = [
        [*row, f"{fraction:.2f}"]
        for row, fraction in zip(table.body, missing_information, strict=True)
    ]
    tables = [TextTable(overview), TextTable(cells, [*table.head[0], "FMI"])]
    ratios = {
        "time ratio": rows[1:] if record.logged else [],
        "cure odds ratio": _list_rows(pool_coefficients(records, "cure"), alpha, labeler)[1:],
    }
    tables += [
        _tabulate_ratios(ratio_rows, name, interval_headers, "t")
        for name, ratio_rows in ratios.items()
        if ratio_rows
    ]
    heading = title or f"Pooled {sample_info.model_name} Results"
    return AFTSummary(heading, _format_formula(record), tables, notes.list_pooled_notes(records))


def _format_formula(record: Record) -> str:
    formula = " ".join(record.encoder.formula.split())
    return formula if len(formula) <= 400 else f"{formula[:400]} ..."


def _format_interval_headers(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _format_number(value: float) -> str:
    """Return four decimals, or an exponent where those would lose or bloat the value."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3e}"


def _format_pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


Row = tuple[str, list[float]]


def _list_rows(block: Coefficients, alpha: float, labeler: Labels) -> list[Row]:
    return list(zip(map(labeler.term, block.names), block.columns(alpha).T.tolist(), strict=True))


def _select_largest_rows(
    record: Record, block: Coefficients, alpha: float, max_rows: int
) -> list[Row]:
    """Return the intercept and at most `max_rows` other rows, in their own order."""
    columns = block.columns(alpha)
    magnitude = np.abs(columns[0] if block.sample is None else columns[2])[1:]
    for term in record.fit.shrunken:  # Ridge coefficients rank below all others.
        ridged = term.indices[term.indices <= len(magnitude)] - 1
        magnitude[ridged] = -1 / (1 + magnitude[ridged])
    shown = [0, *np.sort(np.argsort(-magnitude, kind="stable")[:max_rows]) + 1]
    return [(block.names[index], columns[:, index].tolist()) for index in shown]


def _tabulate_overview(record: Record) -> TextTable:
    sample_info, fit, draws = record.sample_info, record.fit, record.estimate.draws
    data = {"Rows": f"{sample_info.n_rows}"}
    if sample_info.nobs != sample_info.n_rows:
        data["Subjects"] = f"{sample_info.nobs}"
    data |= {
        "Events": f"{sample_info.n_events}",
        "Dropped rows": f"{sum(sample_info.dropped.values())}",
        "Weights": sample_info.weights,
        "Clusters": f"{sample_info.n_clusters or 'none'}",
        "Transform": record.encoder.transform,
        "Effective df": f"{fit.edf:.2f}",
        "GACV": f"{fit.gacv:.5g}",
    }
    method = {
        label: value if isinstance(value, str) else f"{value:.4g}"
        for key, label in _SETTING_LABELS.items()
        if (value := fit.settings.get(key)) is not None
    }
    if labels := get_estimator_labels(fit):
        method = labels | {label: value for label, value in method.items() if label != "Censoring"}
    method["Converged"] = f"{'yes' if fit.converged else 'NO'} ({fit.iterations} iter.)"
    method["Covariance"] = "none" if draws is None else draws.cov_type
    if draws is not None and draws.cov_type == "bootstrap":
        replicate_note = f"({draws.n_failed} failed)" if draws.refitted else "(one-step)"
        method["Replicates"] = f"{len(draws.coef) + draws.n_failed} {replicate_note}"
    if not np.isnan(fit.llf):
        method["Log-likelihood"] = f"{fit.llf:.2f}"
    halves = [
        [(f"{label}:", value) for label, value in entries.items()] for entries in (data, method)
    ]
    return TextTable([[*left, *right] for left, right in zip_longest(*halves, fillvalue=("", ""))])


def _tabulate_coefficients(
    record: Record, rows: list[Row], interval_headers: list[str], statistic_name: str
) -> TextTable:
    cells = []
    for name, (coef, se, z, p, low, high, df) in rows:
        df_cells = [f"{df:.1f}"] if statistic_name == "t" else []
        formatted = [
            _format_number(coef),
            _format_number(se),
            f"{z:.3f}",
            *df_cells,
            _format_pvalue(p),
        ]
        cells.append([name, *formatted, _format_number(low), _format_number(high)])
    if notes.is_median_in_tail(record):
        cells[0][0] += " (t)"
    statistic = ["t", "df"] if statistic_name == "t" else ["z"]
    return TextTable(
        cells, ["", "coef", "std err", *statistic, f"P>|{statistic_name}|", *interval_headers]
    )


def _tabulate_ratios(
    rows: list[Row], name: str, interval_headers: list[str], statistic_name: str
) -> TextTable:
    with np.errstate(over="ignore"):
        cells = [
            [label, *map(_format_number, np.exp([coef, low, high])), _format_pvalue(p)]
            for label, (coef, _, _, p, low, high, _) in rows
        ]
    return TextTable(cells, ["", name, *interval_headers, f"P>|{statistic_name}|"])


def _list_quantile_rows(record: Record, alpha: float, labeler: Labels) -> list[Row]:
    """Return the effects that are not constant, at the three highest quantiles in the data."""
    fit, terms = record.fit, record.encoder.terms
    if "departure" not in fit.ancillary:
        return []
    indices = [j + 1 for term in list_varying_terms(record) for j in terms.get(term, ())]
    is_reached = fit.distribution.quantile(_QUANTILE_LEVELS) <= fit.extras["last_event_error"]
    levels = _QUANTILE_LEVELS[is_reached][-3:].tolist() if indices else []
    effects = {level: estimate_quantile_effects(record, level).columns(alpha) for level in levels}
    return [
        (f"{labeler.term(record.names[index])}, quantile {level:g}", columns[:, index].tolist())
        for index in indices
        for level, columns in effects.items()
    ]


def _tabulate_quantile_effects(
    record: Record, rows: list[Row], interval_headers: list[str], statistic_name: str
) -> TextTable:
    if record.logged:
        return _tabulate_ratios(rows, "time ratio", interval_headers, statistic_name)
    cells = [
        [label, *map(_format_number, (coef, low, high)), _format_pvalue(p)]
        for label, (coef, _, _, p, low, high, _) in rows
    ]
    return TextTable(cells, ["", "effect", *interval_headers, f"P>|{statistic_name}|"])


def _tabulate_smooths(record: Record, labeler: Labels) -> TextTable:
    rows = [
        [
            labeler.term(term.name),
            term.features.kernel + " (warped)" * term.features.warped,
            "" if np.isnan(term.features.sigma2) else f"{term.features.sigma2:.4g}",
            f"{term.C:.4g}",
            f"{term.edf:.2f}",
            f"{term.features.size}" + " (capped)" * bool(term.capped),
        ]
        for term in record.fit.smooths
    ]
    return TextTable(rows, ["", "kernel", "sigma2", "C", "edf", "rank"])


def _list_tests(record: Record, max_rows: int) -> list[tuple[str, str, JointTest]]:
    """Return the score tests, and Wald tests of the other terms of several columns."""
    scores = {hypothesis: get_score_tests(record, hypothesis) for hypothesis in (NO_EFFECT, LINEAR)}
    terms = [term for term in record.encoder.terms if term in scores[NO_EFFECT]][:max_rows]
    tests = [
        (term, hypothesis, JointTest(test.statistic, test.pvalue, test.df))
        for term in [*terms, *(smooth.name for smooth in record.fit.smooths)]
        for hypothesis, by_term in scores.items()
        if (test := by_term.get(term))
    ]
    if record.estimate.draws is not None:
        block = Coefficients.of(record)
        unscored = [
            (term, indices)
            for term, indices in list_unscored_terms(record).items()
            if len(indices) > 1
        ]
        tests += [
            (term, NO_EFFECT, compute_joint_test(record, block, indices))
            for term, indices in unscored[:max_rows]
        ]
        for name, hypothesis in (("dispersion", "equal scale"), ("cure", "equal cure")):
            submodel = record.fit.ancillary.get(name)
            if submodel is not None and (submodel.column_indices is None or name == "cure"):
                block = Coefficients.of(record, name)
                tests += [
                    (term, hypothesis, compute_joint_test(record, block, columns))
                    for term, columns in submodel.terms.items()
                    if len(columns) > 1
                ]
    return tests


def _tabulate_tests(tests: list[tuple[str, str, JointTest]]) -> TextTable:
    rows, has_f_test = [], any(test.df_denom != np.inf for *_, test in tests)
    for name, hypothesis, (statistic, pvalue, df, denominator_df) in tests:
        distribution, sizes = (
            ("chi2", f"{df:g}")
            if denominator_df == np.inf
            else ("F", f"{df:g}, {denominator_df:.1f}")
        )
        formatted = [
            *[distribution] * has_f_test,
            f"{statistic:.2f}",
            sizes,
            _format_pvalue(pvalue),
        ]
        rows.append([name, hypothesis, *([""] * len(formatted) if np.isnan(pvalue) else formatted)])
    headers = ["reference", "statistic", "df", "P"] if has_f_test else ["chi2", "df", "P>chi2"]
    return TextTable(rows, ["", "hypothesis", *headers])
