"""Size limits on the input, which are checked before memory is allocated."""

from smaftsvm.errors import InputError

MAX_LEVELS = 1_000
MAX_UNDECLARED_LEVELS = 100
MAX_CURVES = 50
MAX_INTERACTION_TERMS = 50_000
MAX_INTERACTION_ORDER = 8
MAX_COLUMNS = 1_000_000
MAX_CELLS = 250_000_000
MAX_RANK = 2_000
MAX_DEGREE = 10
MAX_MAGNITUDE = 1e100  # sums of squares stay finite


def check_size(rows: int, columns: int, label: str) -> None:
    """Raise if a matrix would exceed `MAX_COLUMNS` or `MAX_CELLS`."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{label} would have {rows:,} rows and {columns:,} columns, but the limit is "
            f"{MAX_CELLS:,} cells (2 GB) and {MAX_COLUMNS:,} columns. "
            "Use fewer rows, levels or interactions."
        )
