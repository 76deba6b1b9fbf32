"""Text for a terminal or a file, and rows of values as an aligned table, CSV or JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from goexplore.units import plain_number

Rows = Iterable[Sequence[Any]]

_ROWS_MEASURED = 10_000
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def printable(text: str) -> str:
    """Control characters would move the cursor or recolour the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def columns_and_rows(records: Sequence[Mapping[str, Any]]) -> tuple[list[str], Rows]:
    """Of one or more records with the same keys in the same order."""
    return list(records[0]), [list(record.values()) for record in records]


def write_table(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """The first rows decide the widths, so that the rest need not be kept."""

    def texts(row: Sequence[Any]) -> list[str]:
        return ["" if value is None else printable(str(_plain(value))) for value in row]

    rest = iter(rows)
    first = list(islice(rest, _ROWS_MEASURED))
    widths = [max(map(len, column)) for column in zip(*map(texts, [columns, *first]), strict=True)]
    is_text = [any(isinstance(row[at], str | bytes) for row in first) for at in range(len(columns))]
    for row in chain([columns, ["-" * width for width in widths]], first, rest):
        padded = (
            text.ljust(width) if left else text.rjust(width)
            for text, width, left in zip(texts(row), widths, is_text, strict=True)
        )
        print("  ".join(padded).rstrip(), file=out)


def write_csv(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    for row in chain([columns], rows):
        # Some Pythons quote a carriage return only if lines end with one. Unquoted, it would begin a new row.
        line = io.StringIO()
        csv.writer(line, lineterminator="\r\n").writerow(map(_as_text, row))
        out.write(line.getvalue().removesuffix("\r\n") + "\n")


def as_csv(columns: Sequence[str], rows: Rows) -> str:
    out = io.StringIO()
    write_csv(columns, rows, out)
    return out.getvalue()


def write_json(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    keys: list[str] = []
    for column in columns:  # A join can repeat a name, and an object would keep only its last value.
        while column in keys:
            column += "_"
        keys.append(column)
    opening = "[\n"
    for row in rows:
        out.write(opening + json.dumps([dict(zip(keys, map(_plain, row), strict=True))], indent=2)[2:-2])
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]", file=out)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return plain_number(value) if math.isfinite(value) else str(value)
    return value.hex() if isinstance(value, bytes) else value


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_risky = isinstance(value, str) and value.lstrip(" ").startswith(_STARTS_A_FORMULA)
    return f"'{value}" if is_risky else _plain(value)


WRITERS = {"table": write_table, "csv": write_csv, "json": write_json}
