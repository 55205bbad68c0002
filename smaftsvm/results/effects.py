"""The effect estimates that single and pooled results share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import pandas as pd

from smaftsvm.results.labels import Labels
from smaftsvm.results.standardized import Standardized
from smaftsvm.results.tables import contrasts, smooths
from smaftsvm.storage.record import Record


class Effects(ABC):
    """Standardized effects, contrasts and smooths."""

    @property
    @abstractmethod
    def _records(self) -> list[Record]:
        """The fit, or the fit to each imputed data set."""

    def get_standardized(
        self,
        settings: Mapping[str, Any] | None = None,
        data: Any = None,
        *,
        weights: Any = None,
        weight_type: str | None = None,
        groups: Any = None,
    ) -> Standardized:
        """Return a standardized population, with the columns in `settings` set to each value.

        Parameters
        ----------
        settings : dict, optional
            Values of columns of the data, such as ``{"arm": [0, 1]}``. Several columns give every
            combination. Without any, the population is taken as it is.
        data : DataFrame, optional
            The population, of which incomplete rows are left out. By default the training
            data, with its weights and clusters. A subject with several rows has those of the first.
        weights, weight_type, groups
            Those of `data`, as in ``from_formula``.

        Returns
        -------
        Standardized
            With `survival`, `risk`, `rmst`, `quantile` and `plot`.
        """
        population_options = {
            "data": data,
            "weights": weights,
            "weight_type": weight_type,
            "groups": groups,
        }
        return Standardized([[record] for record in self._records], settings, **population_options)

    def compare_levels(
        self,
        column: str,
        by: str | None = None,
        pairwise: bool = False,
        *,
        levels: Any = None,
        at: Any = None,
        data: Any = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return the time ratios between a column's levels, through every term that involves it.

        Parameters
        ----------
        column : str
            A column of the data. Each level is compared with the reference level.
        by : str, optional
            Gives the ratios at each level of this column, or along it if it is continuous.
        pairwise : bool
            Whether to compare all pairs, with Tukey's adjustment within each value of `by`.
        levels, at : list, optional
            The values of `column`, the reference first, and the values of `by`.
        data : DataFrame, optional
            The rows over which other covariates are averaged; by default the training data.
        alpha : float
        labels : dict, optional
            As in `summary`.

        Returns
        -------
        DataFrame
            A row for each value of `by` and contrast: `contrast`, the value, `time_ratio`,
            `ci_lower`, `ci_upper` and `pvalue`. With `by`, `interaction_pvalue` tests that the
            ratio is the same throughout; it is NaN if the formula forces that. Along a continuous
            `by`, `band_lower` and `band_upper` form a simultaneous confidence band.
        """
        labeler = Labels(self._records[0], labels)
        comparison = contrasts.compare_levels(
            self._records, column, by, pairwise, levels, at, data, alpha
        )
        return comparison.table(labeler, labels is not None)

    def smooth_frame(
        self,
        term: str | None = None,
        *,
        at: Any = None,
        reference: Any = None,
        alpha: float = 0.05,
        labels: Any = None,
    ) -> pd.DataFrame:
        """Return a smooth's values with pointwise and simultaneous confidence bands.

        Parameters
        ----------
        term : str, optional
            A name in `smooths`, or its input; not needed if there is one smooth. A `by` term
            gives each level's curve in turn.
        at : array_like or DataFrame, optional
            Values of the inputs as they stand inside ``s()``; by default an even grid.
        reference : float or sequence of float, optional
            Gives time ratios against this value, including any linear term in the same input.
        alpha : float
        labels : dict, optional
            As in `summary`.

        Returns
        -------
        DataFrame
            `term`, the inputs, `effect` and `se` (or `time_ratio`), `ci_lower` and `ci_upper`,
            `band_lower` and `band_upper` (the simultaneous band), and `extrapolated`.
        """
        return smooths.tabulate_curves(self._records, term, at, reference, alpha, labels)
