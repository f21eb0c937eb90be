"""Finding the names, units and rows in a text table, as finders and spreadsheets lay them out.

astropy splits the lines into cells. Its own guess at the layout is not used, because that takes a
line of units for a row, and a row named ``#5`` for a comment. A mistake raises ValueError with the
line and the fix.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from statistics import median_high
from typing import NamedTuple

import astropy.units as u
import numpy as np
from astropy.io.ascii import DefaultSplitter
from astropy.table import Column, MaskedColumn, Table

HAS_UNITS_LINE = "has_units_line"  # a key of Table.meta, in tables from plain text only

# Spaces count for less, because they also occur inside titles, names and positions.
_DELIMITER_WEIGHTS = {"\t": 1.0, ";": 1.0, ",": 1.0, "|": 1.0, " ": 0.6}
_SAMPLE_LINES = 200
_COMMENT = re.compile(r"\s*#(?![\d,;|])")  # not the name #5, nor a column that is named #
# A first cell like #N/A does not make its row a comment.
_SPREADSHEET_ERROR = re.compile(r"\s*#(N/A|NAME\?|DIV/0!|(REF|VALUE|NUM|NULL)!)")
_EMPTY_OR_RULE = re.compile(r'[-=+#\s,;|"]*')
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,:]*([eE][-+]?\d+)?")
_USUAL_NAME = re.compile(r"(col_|_)?ra(j2000|_deg\w*)?", re.IGNORECASE)
_USUAL_UNIT = re.compile(r"deg(rees?)?|rad|arcsec|h:m:s|[mu\u00b5\u03bc]?jy(/beam)?", re.IGNORECASE)
_EQUINOX = re.compile(r"\bEquinox\s*[:=]?\s*[BJ]?(\d{4}(\.\d*)?)", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    text: str
    cells: list[str]  # of a comment, without its #
    is_comment: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def number_count(self) -> int:
        return sum(1 for cell in self.cells if _NUMBER.fullmatch(cell))


def _split(lines: Iterator[str], delimiter: str) -> list[str]:
    """Return the cells of the next row. A quoted cell may take more than one line."""
    splitter = DefaultSplitter()
    splitter.delimiter = delimiter
    splitter.process_line = None
    if delimiter == " ":
        lines = (re.sub("[\t\xa0]", " ", line).strip() for line in lines)
    cells: list[str] = next(splitter(line + "\n" for line in lines), [])
    return [cell.strip() for cell in cells]


def _find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines into the same number of cells."""
    rows = [text for text in lines if not _COMMENT.match(text)]
    sample = [text for text in rows[:_SAMPLE_LINES] if not _EMPTY_OR_RULE.fullmatch(text)]

    def score(delimiter: str) -> float:
        widths = Counter(len(_split(iter([text]), delimiter)) for text in sample)
        agreeing = max((count for width, count in widths.items() if width > 1), default=0)
        return agreeing * _DELIMITER_WEIGHTS[delimiter]

    return max(_DELIMITER_WEIGHTS, key=score)


def _split_lines(lines: list[str], delimiter: str) -> Iterator[_Line]:
    """Yield the rows and comments, without empty lines and rules."""
    position = 0

    def unread() -> Iterator[str]:
        nonlocal position
        while position < len(lines):
            position += 1
            yield lines[position - 1]

    for text in unread():
        number = position
        if _EMPTY_OR_RULE.fullmatch(text):
            continue
        if _COMMENT.match(text) and not _SPREADSHEET_ERROR.match(text):
            cells = _split(iter([text.strip(" ").lstrip("#")]), delimiter)
            yield _Line(number, text, cells, is_comment=True)
            continue
        position -= 1  # the splitter reads this line again, and any that continue it
        cells = _split(unread(), delimiter)
        if position > number and "".join(lines[number - 1 : position]).count('"') % 2:
            raise ValueError(f"line {number} opens a quotation mark. Close it, or remove it")
        yield _Line(number, text, cells, is_comment=False)


def _is_units(line: _Line) -> bool:
    words = [cell.strip("[]()") for cell in line.filled if cell.strip("-")]
    if line.number_count or not any(map(_USUAL_UNIT.fullmatch, words)):
        return False
    units = [word for word in words if _USUAL_UNIT.fullmatch(word) or _is_known_unit(word)]
    is_bracketed = all(cell.startswith(("[", "(", "-")) for cell in line.filled)
    return is_bracketed or 2 * len(units) > len(words)


def _is_known_unit(word: str) -> bool:
    return not isinstance(u.Unit(word, parse_strict="silent"), u.UnrecognizedUnit)


def _has_one_cell_a_name(line: _Line, names: _Line) -> bool:
    width = len(names.cells)
    return len(line.cells) >= width and not any(cell.strip("-") for cell in line.cells[width:])


def _first_full_line(lines: list[_Line], delimiter: str) -> _Line:
    """Return the first line that is neither a comment nor a title: the names, or else a row."""
    rows = [line for line in lines if not line.is_comment]
    if not rows:
        raise ValueError("it has no rows")
    later_rows = rows[len(rows) // 2 :]
    width = median_high(len(row.cells) for row in later_rows)
    usually_filled = median_high(len(row.filled) for row in later_rows)

    def is_full(row: _Line) -> bool:
        if any(map(_USUAL_NAME.fullmatch, row.cells)) and (delimiter != " " or row is rows[0]):
            return True
        if delimiter == " ":
            return len(row.cells) == width
        unnamed_index = 0 if row.cells[0] else 1  # as pandas writes it
        return len(row.filled) + unnamed_index >= usually_filled

    return next(filter(is_full, rows))


def _find_names(lines: list[_Line], delimiter: str) -> _Line:
    """Return the line of names. PyBDSF and Selavy write it as a comment."""
    first = _first_full_line(lines, delimiter)
    has_usual_name = any(map(_USUAL_NAME.fullmatch, first.cells))
    if has_usual_name or not (first.number_count or _is_units(first)):
        return first
    width = len(first.cells)
    comments = [
        line
        for line in lines[: lines.index(first)]
        if len(line.cells) in (width, width + 1)  # Selavy leaves its last column empty
        and line.is_comment
        and not line.number_count
        and not _is_units(line)
    ]
    for comment in reversed(comments):
        if any(map(_USUAL_NAME.fullmatch, comment.cells)):
            return comment._replace(cells=comment.cells[:width])
    if comments:
        return comments[-1]._replace(cells=comments[-1].cells[:width])
    raise ValueError(
        f"no line above line {first.number} names its {width} columns. Add a line of names"
    )


def _rows_among(lines: list[_Line], names: _Line) -> list[_Line]:
    """Return the lines that are rows. A # starts a comment, unless it is part of a name."""
    width = len(names.cells)
    lines = [line for line in lines if line.cells != names.cells]  # as in files that were joined
    plain = [line for line in lines if not line.text.lstrip().startswith("#")]
    starts_with_numbers = bool(plain) and all(_NUMBER.fullmatch(row.cells[0]) for row in plain)
    rows = []
    for line in lines:
        start = line.text.lstrip()[:2]
        if start.startswith("#") and not _SPREADSHEET_ERROR.match(line.text):
            if starts_with_numbers or len(line.cells) != width or start in ("# ", "#\t", "##"):
                continue
            if line.is_comment:
                raise ValueError(
                    f"line {line.number} could be a comment or a row named #{line.cells[0]}. "
                    "Put a space after the # of a comment, or quotation marks around a name"
                )
        if len(line.cells) < len(names.filled) or any(line.cells[width:]):
            raise ValueError(
                f"line {line.number} has {len(line.cells)} cells, but line {names.number} names "
                f"{width} columns. Give each row one cell for each name, and put quotation marks "
                "around a cell that holds the delimiter"
            )
        rows.append(line._replace(cells=line.cells + [""] * (width - len(line.cells))))
    if rows and rows[-1].cells[0].lower().rstrip(":") in ("total", "totals", "sum"):
        raise ValueError(f"line {rows[-1].number} holds totals, not a source. Remove it")
    return rows


def _text_column(cells: list[str], unit_text: str) -> Column:
    values = np.array(cells, dtype=str)
    unit_text = unit_text.strip("[]()")
    unit = u.Unit(unit_text, parse_strict="silent") if unit_text.strip("-") else None
    if all(cells):
        return Column(values, unit=unit)
    return MaskedColumn(values, mask=values == "", fill_value="", unit=unit)


def parse_text_table(text: str) -> Table:
    """Return a table whose cells are all text, as they were typed.

    The titles and comments above the rows are in ``meta["comments"]``. So is a line of units that
    has too few or too many cells to say which column each unit belongs to.
    """
    texts = text.split("\n")
    delimiter = _find_delimiter(texts)
    lines = list(_split_lines(texts, delimiter))
    names = _find_names(lines, delimiter)
    above = [line for line in lines if line.number < names.number]
    below = [line for line in lines if line.number > names.number]

    table = Table(meta={HAS_UNITS_LINE: False})
    units = [""] * len(names.cells)
    if below and _is_units(below[0]) and _has_one_cell_a_name(below[0], names):
        units = below.pop(0).cells
        table.meta[HAS_UNITS_LINE] = True
    rows = _rows_among(below, names)
    if rows:
        above += [line for line in below if line.number < rows[0].number]

    for index, name in enumerate(names.cells):
        cells = [row.cells[index] for row in rows]
        if name in table.colnames:
            raise ValueError(f"line {names.number} names two columns {name}. Rename one")
        if name or any(cells):
            table[name or f"col{index + 1}"] = _text_column(cells, units[index])

    if above:
        table.meta["comments"] = [line.text.strip("#,; \t") for line in above]
    equinox = _EQUINOX.search("\n".join(line.text for line in above))
    if equinox:
        table.meta["EQUINOX"] = float(equinox[1])
    return table
