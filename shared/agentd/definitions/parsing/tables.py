"""A CSV or TSV file as rows by column name. Cells stay text, so `007` and `1,5` lose nothing."""

import csv
import io
import re
from collections import Counter

from agentd.actors.limits import MAX_GATHERED
from agentd.definitions.parsing.problems import BadLine

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'\A"?sep=(.)"?(?=\n)', re.IGNORECASE)  # as Excel reads and writes it
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")
_ADDRESS = re.compile(r"https?://\S+|[\w.+-]+@[\w-]+\.[\w.-]+")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt|totale|合计|合計):?\s*", re.I)
_HEADER_FIRST = "The first line has to name the columns, so remove any title above it."


def read_table(text: str, usual_separator: str) -> list[dict[str, str]]:
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _separator(text, usual_separator)
    rows = _rows(text, separator)
    if not rows:
        raise BadLine("the table is empty. Its first line has to name the columns.", 1)
    (line, header), *records = rows
    _refuse_data_as_header(header, line)
    names = _names(header, line, [cells for _, cells in records])
    for line, cells in records:
        if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            raise BadLine(
                f"this row and the header have {len(cells)} and {len(names)} cells. Quote a cell"
                f" that contains {separator!r}, and remove notes and totals. {_HEADER_FIRST}",
                line,
            )
        if cells == header and len(names) > 1:
            raise BadLine("this row repeats the header. Remove it.", line)
    _refuse_titles_and_totals(rows)
    return [{n: cell for n, cell in zip(names, cells, strict=False) if n} for _, cells in records]


def _refuse_data_as_header(header: list[str], line: int) -> None:
    """A table with no header would lose its first row. Later columns may be named by years."""
    if _NUMBER.fullmatch(header[0]) or any(_ADDRESS.fullmatch(cell.strip()) for cell in header):
        raise BadLine("this looks like data. Add a first line that names the columns.", line)


def _refuse_titles_and_totals(rows: list[tuple[int, list[str]]]) -> None:
    """Rows that have the table's width and are no items, each of which would be paid for."""
    (top, header), *records = rows
    if len(header) == 1 and records:
        stands_apart = (
            records[0][0] > top + 1 and len(records) > 1 and records[1][0] == records[0][0] + 1
        )
        if stands_apart or header[0].startswith(("# ", "```")):
            raise BadLine(f"this looks like a title. {_HEADER_FIRST}", top)
    if len(records) < 3:
        return
    (first_line, first), (last_line, last) = records[0], records[-1]
    between = [cells for _, cells in records[1:-1][:100]]
    if _has_gaps(last, between) and _TOTAL.fullmatch(next(cell for cell in last if cell.strip())):
        raise BadLine("this looks like a row of totals. Remove it, or fill its cells.", last_line)
    units = [i for i, cell in enumerate(first) if cell.strip()]
    if _has_gaps(first, between) and all(
        not re.search(r"\d", first[i]) and all(_NUMBER.fullmatch(cells[i]) for cells in between)
        for i in units
    ):
        raise BadLine("this looks like a row of units. Put them in the header.", first_line)


def _has_gaps(row: list[str], others: list[list[str]]) -> bool:
    """Whether it leaves a column empty that all the others fill."""
    columns = zip(row, *others, strict=False)
    return any(not own.strip() and all(cell.strip() for cell in rest) for own, *rest in columns)


def _separator(text: str, usual: str) -> str:
    """The one that the header has. If it has several, the one that the rows have as often."""
    lines = [line for line in _QUOTED.sub("x", text[:100_000]).split("\n") if line.strip()][:20]

    def agreeing(separator: str, among: list[str]) -> int:
        count = among[0].count(separator) if among else 0
        return sum(line.count(separator) == count for line in among) if count else 0

    best = max(usual + _SEPARATORS, key=lambda separator: agreeing(separator, lines))
    if most := agreeing(best, lines):
        rival = next((other for other in ";\t" if agreeing(other, lines) == most), None)
        if best == "," and rival:  # as under `Name;Price, EUR`, where each price has a comma
            raise BadLine(
                f"either ',' or {rival!r} could separate the cells. Quote the name of the column"
                " that contains the other one.",
                1,
            )
        return best
    # One column, unless this is a title above a table, which its separator then shows up.
    below = lines[len(lines) // 2 : -1] if len(text) > 100_000 else lines[len(lines) // 2 :]
    return next((s for s in ";\t" if len(below) > 1 and agreeing(s, below) == len(below)), usual)


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Those that are not blank, each with the line on which it begins."""
    csv.field_size_limit(MAX_GATHERED)
    is_spaced = f"{separator} " in text.lstrip().partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'Put a cell that has a quote in quotes, and double that quote: "5"" disk".'
        raise BadLine(f"the quotes in this row do not pair up ({error}). {advice}", line) from None
    return rows


def _names(header: list[str], line: int, records: list[list[str]]) -> list[str]:
    """A column with no name and no values is left out. The first may be a data frame's index."""
    names = [name.strip() for name in header]
    for index in (index for index, name in enumerate(names) if not name):
        if not any(index < len(cells) and cells[index].strip() for cells in records):
            continue
        if index > 0 or "index" in names:
            raise BadLine(f"column {index + 1} has no name. {_HEADER_FIRST}", line)
        names[0] = "index"
    while not names[-1]:
        names.pop()
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise BadLine(f'two columns are named "{twice[0]}". Rename one.', line)
    return names
