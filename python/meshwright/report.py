"""What one device sends, computes and holds in one step."""

import html
import json
import os
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _compiler, _worker
from ._files import write_text
from ._ir import Source


class Report:
    """Prints as a table, and shows as an interactive page in a notebook."""

    def __init__(self, partitioned: Source) -> None:
        self._partitioned = partitioned
        # The columns at which the table's lines are wrapped, if at all.
        self.width: int | None = None

    def _print(self, form: str) -> str:
        return _worker.compiler.call(_compiler.print_report, self._partitioned, form)

    @cached_property
    def data(self) -> dict[str, Any]:
        """Everything, under the keys of `--mw-report`'s JSON."""
        data: dict[str, Any] = json.loads(self._print("json"))
        return data

    @property
    def bytes_sent(self) -> float:
        return float(self.data["bytes_sent"])

    @property
    def matmul_flops(self) -> float:
        return float(self.data["matmul_flops"])

    @property
    def peak_bytes(self) -> int:
        return int(self.data["peak_bytes"])

    @property
    def estimated_step_s(self) -> float:
        return float(self.data["estimated_step_s"])

    @property
    def simulated_step_s(self) -> float:
        return float(self.data["simulated_step_s"])

    @property
    def mfu(self) -> float:
        return float(self.data["mfu"])

    @property
    def collectives(self) -> list[dict[str, Any]]:
        return list(self.data["collectives"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a self-contained page if the name ends in `.html`, and otherwise JSON."""
        path = Path(path)
        text = self._print("html" if path.suffix.lower() == ".html" else "json")
        write_text(path, text)

    def __repr__(self) -> str:
        table = self._print("table").rstrip()
        if not self.width:
            return table
        wrapper = textwrap.TextWrapper(
            self.width, subsequent_indent=" " * 30, break_on_hyphens=False
        )
        return "\n".join(map(wrapper.fill, table.splitlines()))

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="Meshwright report" sandbox="allow-scripts" '
            'style="width: 100%; height: 52em; border: 0" '
            f'srcdoc="{html.escape(self._print("html"))}"></iframe>'
        )
