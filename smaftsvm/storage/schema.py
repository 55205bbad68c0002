"""What a saved file holds, whatever the classes and their attributes are called.

To rename a class or an attribute, change only the right-hand side of its line in `SCHEMA`. A new
attribute is one more line, and older files take its default. Any other change to what is saved
needs a function in `migrations`.
"""

from collections.abc import Callable
from typing import Any

from smaftsvm.data.covariates import Covariates, LevelInput, SmoothInput, SmoothSpec
from smaftsvm.data.outcome import Outcome
from smaftsvm.data.survival_data import AncillaryFormula, SurvivalData
from smaftsvm.distributions.step import StepDistribution
from smaftsvm.distributions.tabulated import TabulatedDistribution
from smaftsvm.estimators.records import AncillaryPredictor, Fit, FittedRandomTerm, FittedSmooth
from smaftsvm.formula import Encoder
from smaftsvm.formula.design import Layout, Product
from smaftsvm.formula.environment import Reference
from smaftsvm.formula.expressions import Expression
from smaftsvm.formula.factors import Factor
from smaftsvm.formula.histories import Paths
from smaftsvm.formula.outcome import Surv
from smaftsvm.formula.ranges import InputRanges
from smaftsvm.formula.smooths import Smooth
from smaftsvm.inference.records import DegreesOfFreedom, Draws, Estimate, TermTest
from smaftsvm.inference.wishart import Wishart
from smaftsvm.storage.record import Record, SampleInfo, Training
from smaftsvm.storage.state import Saved
from smaftsvm.terms.bumps import Bumps
from smaftsvm.terms.features import FeatureMap, InputScale


class Entry:
    """A class, with the mapping from field names in the file to its attributes."""

    def __init__(self, record: type, /, **attributes: str) -> None:
        self.record, self.attributes = record, attributes


SCHEMA = {
    "record": Entry(
        Record,
        estimate="estimate",
        encoder="encoder",
        facts="sample_info",
        training="training",
    ),
    "facts": Entry(
        SampleInfo,
        model_name="model_name",
        n_rows="n_rows",
        nobs="nobs",
        n_events="n_events",
        dropped="dropped",
        weights="weights",
        n_clusters="n_clusters",
        last_event="last_event",
        smooth_labels="smooth_labels",
    ),
    "training": Entry(
        Training,
        study="dataset",
        frame="frame",
        paths="paths",
    ),
    "paths": Entry(
        Paths,
        subjects="subjects",
        starts="starts",
        labels="labels",
    ),
    "estimate": Entry(
        Estimate,
        fit="fit",
        draws="draws",
        tests="tests",
    ),
    "draws": Entry(
        Draws,
        coef="coef",
        origin="origin",
        sides="ancillary",
        knots="knots",
        log_odds="log_odds",
        cov_type="cov_type",
        n_failed="n_failed",
        limit_rule="limit_rule",
        df="df",
        refitted="refitted",
        covariance="covariance",
        reference="reference",
    ),
    "reference": Entry(
        DegreesOfFreedom,
        single="single",
        wishart="wishart",
        joint="joint",
    ),
    "wishart": Entry(
        Wishart,
        total="total",
        unseen="singleton_covariance",
        rest="light_covariance",
        light="light_concentration",
        most="max_df",
        owners="unit_index",
        loads="loadings",
        varied="variance_loadings",
        pull="left_factor",
        push="right_factor",
    ),
    "test": Entry(
        TermTest,
        term="term",
        hypothesis="hypothesis",
        statistic="statistic",
        df="df",
        pvalue="pvalue",
    ),
    "fit": Entry(
        Fit,
        coef="coef",
        sides="ancillary",
        smooths="smooths",
        law="distribution",
        converged="converged",
        iterations="iterations",
        edf="edf",
        gacv="gacv",
        tuning="tuning",
        settings="settings",
        extras="extras",
        quantile="quantile",
        origin="origin",
        llf="llf",
        shrunken="shrunken",
    ),
    "shrunken term": Entry(
        FittedRandomTerm,
        name="name",
        places="indices",
        variance="variance",
        edf="edf",
        removed_count="removed_count",
    ),
    "side": Entry(
        AncillaryPredictor,
        names="names",
        terms="terms",
        picked="column_indices",
        low="low",
        high="high",
        centre="centre",
        coef="coef",
        constant="constant",
        pairs="pairs",
        predictor="predictor",
    ),
    "smooth": Entry(
        FittedSmooth,
        name="name",
        features="features",
        start="start",
        C="C",
        edf="edf",
        variance="variance",
        capped="capped",
        bumps="bumps",
    ),
    "bumps": Entry(
        Bumps,
        centres="centres",
        sigma2="sigma2",
        chance="probability",
        mean="mean",
        variance="variance",
        followed="smoothed",
    ),
    "features": Entry(
        FeatureMap,
        kernel="kernel",
        sigma2="sigma2",
        degree="degree",
        inputs="inputs",
        pivots="inducing_points",
        mixing="mixing",
        trend="trend",
        free="free",
        low="low",
        high="high",
    ),
    "input scale": Entry(
        InputScale,
        shift="shift",
        scale="scale",
        anchor="anchor",
        width="width",
    ),
    "step law": Entry(
        StepDistribution,
        values="values",
        survival="survival",
        reach="reach",
        tail="tail",
    ),
    "smooth law": Entry(
        TabulatedDistribution,
        knots="knots",
        log_odds="log_odds",
        reach="reach",
        onset="onset",
    ),
    "study": Entry(
        SurvivalData,
        outcome="outcome",
        covariates="covariates",
        linear_names="linear_names",
        main_effects="main_effects",
        weights="weights",
        counted="has_frequency_weights",
        groups="groups",
        subjects="subjects",
        dispersion="dispersion",
        cure="cure",
        ridges="ridges",
        tested_terms="tested_terms",
    ),
    "side formula": Entry(
        AncillaryFormula,
        names="names",
        terms="terms",
    ),
    "outcome": Entry(
        Outcome,
        lower="lower",
        upper="upper",
        entry="entry",
        kind="kind",
        logged="logged",
        resolution="resolution",
        stated="is_resolution_stated",
        rounding="rounding",
        continued="continued",
    ),
    "covariates": Entry(
        Covariates,
        linear="linear",
        smooths="smooths",
        spread="dispersion",
        cure="cure",
        offset="offset",
        levels="levels",
    ),
    "level input": Entry(
        LevelInput,
        name="name",
        codes="codes",
        size="size",
    ),
    "smooth input": Entry(
        SmoothInput,
        name="name",
        labels="labels",
        values="values",
        spec="spec",
        rows="rows",
    ),
    "smooth options": Entry(
        SmoothSpec,
        kernel="kernel",
        sigma2="sigma2",
        scale="scale",
        degree="degree",
        rank="rank",
    ),
    "encoder": Entry(
        Encoder,
        formula="formula",
        dispersion="dispersion",
        outcome="outcome",
        factors="factors",
        linear="linear",
        smooths="smooths",
        dispersion_layout="dispersion_layout",
        cure="cure",
        cure_layout="cure_layout",
        offsets="offsets",
        id="id",
        array_columns="array_columns",
        ranges="ranges",
    ),
    "surv": Entry(
        Surv,
        name="name",
        form="form",
        parts="parts",
        transform="transform",
        resolution="resolution",
        first_unit="first_unit",
        rounding="rounding",
        zero_placeholder="zero_placeholder",
    ),
    "factor": Entry(
        Factor,
        expression="expression",
        levels="levels",
        allows_unseen="allows_unseen",
    ),
    "expression": Entry(
        Expression,
        code="code",
        columns="columns",
        objects="objects",
        types="types",
        transform_settings="transform_settings",
        verbatim="verbatim",
        digests="digests",
    ),
    "import": Entry(
        Reference,
        name="name",
        path="path",
    ),
    "layout": Entry(
        Layout,
        names="names",
        terms="terms",
        numeric_columns="numeric_columns",
        blocks="blocks",
    ),
    "product": Entry(
        Product,
        start="start",
        factors="factors",
        contrasts="contrasts",
    ),
    "smooth call": Entry(
        Smooth,
        inputs="inputs",
        spec="spec",
        by="by",
    ),
    "input ranges": Entry(
        InputRanges,
        names="names",
        minimum="minimum",
        maximum="maximum",
        is_two_valued="is_two_valued",
        is_binary="is_binary",
    ),
}
_TAGS = {entry.record: tag for tag, entry in SCHEMA.items()}


def to_saved(value: Any) -> Any:
    """Return `value` with each record in it replaced by its saved form."""
    if isinstance(value, Expression):
        value = value.to_portable()
    if type(value) not in _TAGS:
        return _map_items(value, to_saved)
    tag = _TAGS[type(value)]
    names = SCHEMA[tag].attributes
    return Saved.from_fields(
        tag, **{name: to_saved(getattr(value, attribute)) for name, attribute in names.items()}
    )


def from_saved(value: Any, environment: Any) -> Any:
    """Invert `to_saved`; `environment` supplies the user's functions to the formula."""
    if not isinstance(value, Saved):
        return _map_items(value, lambda item: from_saved(item, environment))
    entry = SCHEMA[value.tag]
    record = entry.record(
        **{entry.attributes[name]: from_saved(part, environment) for name, part in value.parts}
    )
    if isinstance(record, Reference) and environment:
        return environment.get(record.name, record)
    return record


def _map_items(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return type(value)(map(convert, value)) if type(value) in (tuple, list) else value
