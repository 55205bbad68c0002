"""Shading of the times beyond follow-up in plots of predicted curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from smaftsvm.data.outcome import to_time
from smaftsvm.storage.record import Record
from smaftsvm.support.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def shade_extrapolation(
    ax: "Axes", records: Sequence[Record], times: Array, given: float | None = None
) -> list[tuple[Any, str]]:
    """Shade the `times` after the last observed one, and return the legend entries for that.

    Without the training rows the last event time is used. `times` are counted from `given`.
    """
    outcomes = [record.training.dataset.outcome for record in records if record.training]
    if outcomes:
        end, label = float(max(outcome.recorded.max() for outcome in outcomes)), "Beyond follow-up"
    else:
        end, label = (
            max(record.sample_info.last_event for record in records),
            "Beyond the last event",
        )
    end = float(to_time(np.array(end), records[0].logged)) - (given or 0.0)
    if times.max() <= end + 1e-9 * abs(end):
        return []
    style: dict[str, Any] = {"facecolor": "0.94", "edgecolor": "0.75", "hatch": "//", "lw": 0}
    return [(ax.axvspan(max(end, times.min()), times.max(), zorder=0, **style), label)]
