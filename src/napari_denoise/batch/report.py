"""What became of each file."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

COLUMNS = ("input", "status", "seconds", "output", "note")


@dataclass(frozen=True)
class Outcome:
    source: Path
    output: Path | None
    status: str
    """One of "done", "already done" and "failed"."""
    note: str = ""
    seconds: float = 0

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def row(self) -> tuple[str, ...]:
        output = "" if self.failed else str(self.output)
        return str(self.source), self.status, f"{self.seconds:.1f}", output, self.note


def table(outcomes: Sequence[Outcome]) -> str:
    """Errors are left out: they are too long for a column."""
    rows = [COLUMNS, *((*each.row[:-1], "" if each.failed else each.note) for each in outcomes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def write_csv(path: Path, outcomes: Sequence[Outcome]) -> None:
    """A cell that a spreadsheet would take for a formula gets an apostrophe."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        rows = [
            ["'" * cell.startswith(tuple("=+-@\t\r")) + cell for cell in each.row]
            for each in outcomes
        ]
        csv.writer(file).writerows([COLUMNS, *rows])
