"""Checks of the ID and time columns of a table, which determine how its rows form sequences."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby, pairwise

from closedform.errors import ModelError, TooLarge
from closedform.estimation.sequences import MAX_SYMBOLS, MISSING, CellParser, parse_number

MIN_ID_PATTERN_ROWS = 20  # shorter columns of observations are often sorted or periodic by chance
MAX_STEP_RATIO = Decimal("1.5")  # admits rounded times and calendar months, but not a skipped step
_ID_NAME = re.compile(
    r"(?i)(.*[_ .])?id|(subject|participant|patient|animal|individual|user|group|session|trial|run)(id)?"
)
_LONG_FORMAT_REMEDY = "Give each sequence its own column or line, without the ID column."


def count_skipped_steps(label_columns: Sequence[Sequence[str]]) -> list[int]:
    """Return the number of time steps omitted before each row, or an empty list if there are none.

    Raise ModelError unless the labels are consistent with rows that are successive times of one run.
    """
    patterns = set()
    for number, cells in enumerate(label_columns, 1):
        if 1 < len(set(cells)) < len(cells):
            raise ModelError(
                f"Column {number} repeats its {len(set(cells)):,} labels, as the IDs of a long-format table "
                f"do, so the rows are not one time series. {_LONG_FORMAT_REMEDY}"
            )
        times = [time for cell in cells if (time := _parse_time(cell)) is not None]
        steps = [later - earlier for earlier, later in pairwise(times)]
        if len(times) < len(cells) or not any(steps):
            continue
        if min(steps) <= 0:
            raise ModelError(f"The times in column {number} do not increase. Sort the rows by time.")
        if max(steps) < MAX_STEP_RATIO * min(steps):
            continue
        patterns.add(tuple(steps))
        if min(steps) != 1 or any(step != int(step) for step in steps) or len(patterns) > 1:
            index = steps.index(max(steps))
            raise ModelError(
                f"The times in column {number} have uneven steps, such as {cells[index]} to "
                f"{cells[index + 1]}. Add a row with NA for each missing observation, or delete the "
                "column if the rows are successive steps of the process."
            )
        if times[-1] - times[0] > MAX_SYMBOLS:
            raise TooLarge(f"The times in column {number} span more than {MAX_SYMBOLS:,} steps.")
    return [0, *(int(step) - 1 for step in patterns.pop())] if patterns else []


def _parse_time(cell: str) -> Decimal | None:
    """Parse a number, or an ISO 8601 date as a POSIX timestamp."""
    if (number := parse_number(cell)) is not None:
        return number
    try:
        time = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return Decimal(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def reject_id_columns(columns: dict[str, list[int]], column_names: Sequence[str]) -> None:
    """Raise ModelError if one of several columns of valid symbols may hold the IDs of a long-format table."""
    stems = {name.rstrip("0123456789") for name in column_names if name}
    if len(columns) < 2 or (len(stems) == 1 and len(column_names) > 1):
        return
    names = dict(zip(columns, column_names, strict=False))
    patterned = [location for location, codes in columns.items() if _has_id_pattern(codes)]
    for location in columns:
        if _ID_NAME.fullmatch(names.get(location, "")):
            cause = f"is named {names[location]!r}"
        elif location in patterned and len(patterned) < len(columns):
            cause = "is sorted into blocks or cycles through its values"
        else:
            continue
        raise ModelError(
            f"{location} {cause}, so it may hold the IDs of a long-format table. {_LONG_FORMAT_REMEDY} "
            "If every column is a sequence, name the columns x1, x2, ..."
        )


def _has_id_pattern(codes: list[int]) -> bool:
    id_count = len(set(codes))
    if len(codes) < MIN_ID_PATTERN_ROWS or id_count < 2 or MISSING in codes:
        return False
    return codes[id_count:] == codes[:-id_count] or sum(1 for _ in groupby(codes)) == id_count


def reject_row_ids(parser: CellParser, rows: Sequence[Sequence[str]]) -> None:
    """Raise ModelError if each row is a number that may be its ID, followed by longer words."""
    if len(rows) < 2 or not all(
        len(row) > 1 and row[0].isdecimal() and len(row[1]) > len(row[0]) and parser.is_valid(row[0])
        for row in rows
    ):
        return
    if all(len(parser.parse_cell(row[1]) or ()) > 1 for row in rows):
        raise ModelError(
            f"Every row starts with a separate number, such as {rows[0][0][:20]!r}, which may be a row ID "
            "or observations. Delete the IDs, or delete the separator after the number."
        )
