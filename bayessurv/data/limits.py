"""How large a problem may be. Each limit is checked before the memory for it is asked for."""

from bayessurv.errors import DataError, FormulaError

CHARACTERS = 100_000  # of a formula
BRACKETS = 50  # one within another
DEPTH = 200  # of the operations in one expression
TERMS = 2_000
COLUMNS = 5_000  # of a design matrix
CELLS = 500_000_000  # of a design matrix or a table: 4 GB
INTERVALS = 5_000
BASELINES = 10_000  # parameters, over all the strata
GROUP_EFFECTS = 100  # in one group term
EXPANDED_ROWS = 100_000_000
TABLE_ROWS = 10_000_000  # of a life table

ID_AS_GROUP = "The usual cause is an id, or a measurement, that is used to name the groups."
ID_AS_FACTOR = (
    "The usual cause is an id, or a measurement, that is used as a factor. Take it out of the "
    "formula, or write (1 | id) for an effect of each subject."
)


def require_within(
    count: float,
    limit: int,
    subject: str,
    unit: str,
    remedy: str,
    error: type[DataError | FormulaError] = DataError,
) -> None:
    if count > limit:
        shown = f"{count:,.0f}" if count < 1e15 else "over 10^15"
        raise error(f"{subject} {shown} {unit}, and the limit is {limit:,}. {remedy}")


def require_table(rows: int, columns: float, subject: str, remedy: str = ID_AS_FACTOR) -> None:
    require_within(columns, COLUMNS, f"{subject} would make", "columns", remedy)
    shape = f"{subject} would make {rows:,} rows of {columns:,.0f} columns:"
    require_within(rows * columns, CELLS, shape, "numbers", remedy)
