"""Op tables as delimited text: condensed_op_info.csv and unified_perf_summary.csv."""

import csv
import io
import re
from collections.abc import Iterator

from modelid.errors import ModelIdError
from modelid.optable import OpTable
from modelid.readers import limits
from modelid.readers.builder import with_warning
from modelid.readers.stream import ByteStream, decode_text
from modelid.readers.tabular import HEADER_SEARCH_ROWS, find_columns, read_rows
from modelid.text import csv_text

_DELIMITERS = ",;\t|"
_LINE_END = re.compile(rb"\r\n|\r|\n")


def find_header(head: bytes) -> tuple[int, str] | None:
    """The offset of an op table's header in the start of a file, and the table's delimiter."""
    start = 0
    for _, end in zip(range(HEADER_SEARCH_ROWS), _LINE_END.finditer(head + b"\n"), strict=False):
        line = decode_text(head[start : end.start()])
        for delimiter in _DELIMITERS:
            if delimiter in line and find_columns(line.split(delimiter)):
                return start, delimiter
        start = end.end()
    return None


def read_csv(stream: ByteStream, header_offset: int, delimiter: str) -> OpTable:
    stream.read(header_offset)
    text = decode_text(stream.read_all("the table", limits.TABLE_BYTES)).rstrip("\0\x1a")
    # Kernel details outgrow the default. The setting is process-wide, so it is only ever raised.
    if csv.field_size_limit() < limits.EVENT_BYTES:
        csv.field_size_limit(limits.EVENT_BYTES)
    records = _Records(text, delimiter)
    try:
        table = read_rows(records)
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.exceeded("one cell", limits.EVENT_BYTES) from None
        raise ModelIdError(f"malformed CSV: {error}") from None
    if records.cut_short:
        return with_warning(
            table, "the table is cut short in its last row; ops may be missing", truncated=True
        )
    return table


class _Records:
    """The rows of a CSV text, less a last one that the end of the file has cut."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.cut_short = False
        self._text = text
        self._delimiter = delimiter

    def __iter__(self) -> Iterator[list[str]]:
        lines = io.StringIO(self._text, newline="")
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        header = last = next(reader, [])
        for row in reader:
            yield last
            last = row
        if last is not header and not self._text.endswith(("\n", "\r")):
            in_quotes = self._text.count('"') % 2 == 1
            unclosed = any(
                cell.count("(") + cell.count("[") > cell.count(")") + cell.count("]") for cell in last[-1:]
            )
            self.cut_short = in_quotes or unclosed or (len(last) < len(header) and "::" in "".join(last))
        if not self.cut_short:
            yield last


def condensed_csv(table: OpTable) -> str:
    """The text of TraceLens's condensed_op_info.csv for this table."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["name", "Input type", "Input Dims"])
    writer.writerows(
        [csv_text(row.name), repr(row.types) if row.types else "", repr(row.dims) if row.dims else ""]
        for row in table.rows
    )
    return text.getvalue()
