"""What one device sends, computes and holds in one step."""

import html
import json
import os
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
    def collectives(self) -> list[dict[str, Any]]:
        return list(self.data["collectives"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a self-contained page if the name ends in `.html`, and otherwise JSON."""
        path = Path(path)
        text = self._print("html" if path.suffix.lower() == ".html" else "json")
        write_text(path, text)

    def __repr__(self) -> str:
        return self._print("table").rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="Meshwright report" sandbox="allow-scripts" '
            'style="width: 100%; height: 52em; border: 0" '
            f'srcdoc="{html.escape(self._print("html"))}"></iframe>'
        )
