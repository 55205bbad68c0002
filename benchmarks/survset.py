"""Real studies from SurvSet (Drysdale, 2022), cleaned in one way for every method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from SurvSet.data import SurvLoader

CLINICAL = (
    *("actg", "Aids2", "burn", "cancer", "cgd", "cost", "dataDIVAT2", "Dialysis", "e1684"),
    *("flchain", "GBSG2", "grace", "LeukSurv", "Melanoma", "pbc", "prostate", "prostateSurvival"),
    *("retinopathy", "rhc", "stagec", "TRACE", "UnempDur", "veteran", "wpbc"),
)
GENES = (
    *("AML_Bull", "chop", "dataOvarian1", "DBCD", "DLBCL", "gse1992", "gse3143", "gse4335"),
    *("MCLcleaned", "nki70", "NSBCD", "vdv"),
)
MAX_ROWS, FOLDS = 2500, 5
MIN_EVENTS = 5  # In a level of a factor.
MIN_VALUES = 10  # Of a column that gets a smooth.
KNOWN_ONLY_AFTERWARDS = {"flchain": ["fac_chapter"]}  # The cause of death.


@dataclass(frozen=True)
class RealDataset:
    """A frame of `time`, `status` and the named covariates, and each row's fold."""

    name: str
    frame: pd.DataFrame
    numeric: list[str]
    categorical: list[str]
    folds: np.ndarray

    @property
    def smooth(self):
        """The numeric columns with enough distinct values for a smooth."""
        return [name for name in self.numeric if self.frame[name].nunique() >= MIN_VALUES]

    def right_side(self, smooth=None):
        """Return the terms, with each smooth column written into the template `smooth`."""
        curved = self.smooth if smooth else []
        names = self.numeric + self.categorical
        return " + ".join(smooth.format(name) if name in curved else name for name in names)

    @property
    def linear_formula(self):
        return f"Surv(time, status) ~ {self.right_side()}"

    @property
    def smooth_formula(self):
        return f"Surv(time, status) ~ {self.right_side('s({})')}"

    def matrix(self):
        """Return the covariates as numbers, with an indicator for each level but the first."""
        covariates = self.frame[self.numeric + self.categorical]
        return pd.get_dummies(covariates, drop_first=True).to_numpy(dtype=float)


def merge_rare(column, status, folds):
    """Pool levels, rarest first, until each has enough events, and some in every training set."""
    column = "level " + column.astype("string").fillna("missing").astype(object)
    while column.nunique() > 1:
        by_fold = pd.crosstab(column, folds, values=status, aggfunc="sum").fillna(0)
        events = by_fold.sum(axis=1).sort_values(kind="stable")
        rare = events.index[(events < MIN_EVENTS) | (by_fold.max(axis=1)[events.index] == events)]
        if rare.empty:
            break
        pooled = rare if len(rare) > 1 else [rare[0], events.drop(rare).index[0]]
        column = column.mask(column.isin(pooled), pooled[0])
    return column


def identified(frame, names, folds):
    """Return the columns that add to the rank of the earlier ones in every training set."""
    kept, design = [], np.ones((len(frame), 1))
    for name in names:
        added = pd.get_dummies(frame[[name]], drop_first=frame[name].nunique() > 1).to_numpy(float)
        wider = np.hstack([design, added])
        if all(np.linalg.matrix_rank(wider[folds != k]) == wider.shape[1] for k in range(FOLDS)):
            kept, design = [*kept, name], wider
    return kept


def load(name, most_rows=MAX_ROWS, most_columns=None, seed=0):
    """Return a study, cut to a random `most_rows` and its `most_columns` of greatest variance.

    A missing number becomes its column's median, and a time of zero half the first positive time.
    """
    rng = np.random.default_rng(seed)
    raw = SurvLoader().load_dataset(ds_name=name)["df"]
    raw = raw.drop(columns=KNOWN_ONLY_AFTERWARDS.get(name, []))
    raw = raw.iloc[rng.permutation(len(raw))[:most_rows]].reset_index(drop=True)
    raw.columns = raw.columns.str.replace(r"\W", "_", regex=True)
    status, time = raw["event"].astype(int), raw["time"].astype(float)
    time = time.clip(lower=time[time > 0].min() / 2)
    folds = np.argsort(np.argsort(status.to_numpy(), kind="stable")) % FOLDS

    numbers = raw.filter(regex="^num_").astype(float)
    numbers = numbers.fillna(numbers.median())
    varies = np.all([np.ptp(numbers[folds != k].to_numpy(), axis=0) > 0 for k in range(FOLDS)], 0)
    numbers = numbers.loc[:, varies]
    if most_columns:
        numbers = numbers[numbers.var().nlargest(most_columns).index]
    factors = {key: merge_rare(raw[key], status, folds) for key in raw.filter(regex="^fac_")}
    frame = pd.concat([pd.DataFrame({"time": time, "status": status, **factors}), numbers], axis=1)

    if name in GENES:
        numeric, categorical = list(numbers), identified(frame, factors, folds)
    else:
        kept = identified(frame, [*numbers, *factors], folds)
        numeric, categorical = ([key for key in kind if key in kept] for kind in (numbers, factors))
    frame = frame[["time", "status", *numeric, *categorical]]
    return RealDataset(name, frame, numeric, categorical, folds)
