"""The validated options of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smaftsvm.errors import InputError
from smaftsvm.likelihood.fitting import MAX_ITERATIONS
from smaftsvm.support.checks import check_choice, check_integer, check_positive

Penalties = float | Sequence[float | None] | Mapping[str, float | None] | None


@dataclass(frozen=True)
class FitOptions:
    """How the estimate is found; see `SemiparamAFT.fit`."""

    method: str = "irwls"
    censoring: str = "likelihood"
    loss: str = "huber"
    delta: float | None = None
    C: Penalties = None
    criterion: str = "reml"
    shrink: bool = False
    quantile: float | None = None
    dist: str | None = None
    maxiter: int = MAX_ITERATIONS

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("irwls", "quadprog"))
        check_choice("censoring", self.censoring, ("likelihood", "buckley-james", "km"))
        check_choice("loss", self.loss, ("huber", "absolute", "squared", "gehan"))
        check_choice("criterion", self.criterion, ("reml", "gacv", "acv", "cv"))
        if self.method == "quadprog" and self.loss != "absolute":
            raise InputError(
                f'method="quadprog" minimizes absolute loss, so it cannot use loss="{self.loss}". '
                'Use method="irwls", or leave loss out.'
            )
        if not isinstance(self.shrink, bool | np.bool_):
            raise InputError(f"shrink must be True or False, not {self.shrink!r}.")
        if self.shrink and self.censoring != "likelihood":
            raise InputError(
                "shrink=True needs the default estimator, the likelihood. Leave out shrink, or "
                "else method, censoring, loss and delta."
            )
        check_integer("maxiter", self.maxiter, 1)
        if self.dist is not None and (self.shrink or self.censoring != "likelihood"):
            raise InputError(
                f"dist={self.dist!r} is fitted by maximum likelihood. Leave out dist, or else "
                "shrink, method, censoring, loss and delta."
            )
        if self.loss == "gehan" and self.censoring == "km":
            raise InputError(
                'loss="gehan" uses only pairs whose order is known, so it needs no weights. '
                'Leave censoring="km" out.'
            )
        if self.quantile is not None:
            self._check_quantile()
        if self.delta is not None:
            check_positive("delta", self.delta)
            if self.loss != "huber":
                raise InputError(
                    f'delta is the width of Huber\'s loss, but method="{self.method}" is using '
                    f'loss="{self.loss}". Leave delta out, or use IRWLS with loss="huber".'
                )

    def _check_quantile(self) -> None:
        level = self.quantile
        if not isinstance(level, float | np.floating) or not 0 < level < 1:
            raise InputError(f"quantile must lie between 0 and 1, such as 0.25; got {level!r}.")
        if self.method != "quadprog" or self.censoring == "km":
            raise InputError(
                f'A quantile is fitted by fit("quadprog", quantile={level:g}), with censoring left '
                f"out. The default fit has its own effects: time_ratios(quantile={level:g})."
            )

    @classmethod
    def asked(
        cls,
        method: str,
        censoring: str | None,
        loss: str | None,
        delta: float | None,
        C: Penalties,
        criterion: str,
        shrink: bool,
        quantile: float | None,
        dist: str | None,
        maxiter: int,
    ) -> "FitOptions":
        """Return the options of a call, in which any mention of a loss selects Buckley-James."""
        has_loss = method == "quadprog" or loss is not None or delta is not None
        if has_loss and censoring == "likelihood":
            raise InputError(
                'censoring="likelihood" has no loss, so it cannot take loss, delta or '
                'method="quadprog". Leave those out, or use censoring="buckley-james".'
            )
        if censoring is None:
            censoring = "buckley-james" if has_loss else "likelihood"
        if loss is None:
            loss = "absolute" if method == "quadprog" else "huber"
        return cls(method, censoring, loss, delta, C, criterion, shrink, quantile, dist, maxiter)

    @property
    def adaptive(self) -> bool:
        """Whether the Huber thresholds are estimated from the data."""
        return self.loss == "huber" and self.delta is None

    def penalties(self, names: list[str]) -> list[float | None]:
        """Return the C of each named smooth, or None where it is to be chosen."""
        given: list[Any]
        if isinstance(self.C, Mapping):
            if unknown := [name for name in self.C if name not in names]:
                raise InputError(f"C names {unknown}, but the model's smooths are {names}.")
            given = [self.C.get(name) for name in names]
        elif isinstance(self.C, list | tuple | np.ndarray):
            given = list(self.C)
            if len(given) != len(names):
                raise InputError(f"C has {len(given)} values, but the smooths are {names}.")
        else:
            given = [self.C] * max(len(names), 1)
        for value in given:
            if value is not None:
                check_positive("C", value)
        return [value and float(value) for value in given[: len(names)]]
