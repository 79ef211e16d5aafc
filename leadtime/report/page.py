"""The document model of a report (sections of sentences, figures and tables), and its rendering to files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, log10
from typing import Literal, NamedTuple

import pandas as pd
from markupsafe import Markup

from leadtime.report.latex import format_latex_table
from leadtime.report.templating import render_template
from leadtime.storage.artifacts import Artifact
from leadtime.tables.writers import to_csv_bytes

MAX_DISPLAYED_ROWS = 60
SYNTHETIC = "synthetic"


def is_synthetic(table_name: str) -> bool:
    """Return whether `table_name` marks the table as generated data."""
    return table_name.casefold().startswith(SYNTHETIC)


@dataclass(frozen=True)
class Figure:
    name: str  # stem of the SVG file's name
    title: str
    width: int
    height: int
    chart: Markup  # an SVG group
    caption: str = ""

    def to_svg(self, data_label: str = "") -> Markup:
        """Return an SVG document, with `data_label` (see `Section`) in a corner."""
        return render_template("figure.svg", figure=self, data_label=data_label)


class Cell(NamedTuple):
    text: str
    is_numeric: bool
    link: str | None = None


@dataclass(frozen=True)
class Table:
    """The page displays the first `MAX_DISPLAYED_ROWS` rows, rounded. The CSV file has every row in full precision."""

    name: str  # stem of the CSV file's name
    title: str
    frame: pd.DataFrame
    significant_digits: int = 4
    is_collapsed: bool = False
    link_column: str | None = None  # its values name run directories, and link to their reports
    caption: str = ""
    display_names: Mapping[str, str] = field(default_factory=dict)  # the page's headers, where the CSV's differ
    stds: pd.DataFrame | None = None  # the standard deviations of some of the columns, with the index of `frame`

    def format_headers(self) -> list[Cell]:
        return [Cell(self.display_names.get(name, name), _is_numeric(self.frame[name])) for name in self.frame.columns]

    def format_rows(self, max_rows: int = MAX_DISPLAYED_ROWS) -> Iterator[tuple[Cell, ...]]:
        displayed = self.frame.head(max_rows)
        return zip(*(self._format_column(values) for _, values in displayed.items()), strict=True)

    def to_csv(self, data_label: str = "") -> bytes:
        """Return the CSV file, with `data_label` (see `Section`) in an added column `data`."""
        frame = self.frame if self.stds is None else self.frame.join(self.stds.add_suffix(" std"))
        return to_csv_bytes(frame.assign(data=data_label) if data_label else frame)

    def to_latex(self, data_label: str = "") -> bytes:
        """Return every row, rounded as on the page, with `data_label` (see `Section`) in the caption."""
        headers, caption = self.format_headers(), f"{self.title} ({data_label} data)" if data_label else self.title
        rows = ([cell.text for cell in row] for row in self.format_rows(len(self.frame)))
        is_numeric = [cell.is_numeric for cell in headers]
        return format_latex_table(caption, [cell.text for cell in headers], rows, is_numeric).encode()

    def _format_column(self, values: pd.Series) -> list[Cell]:
        is_numeric, is_linked = _is_numeric(values), values.name == self.link_column
        if values.dtype.kind == "b":
            values = values.map({True: "yes", False: "no"})
        format_spec = _select_float_format(values, self.significant_digits) if values.dtype.kind == "f" else ""
        texts = ["" if pd.isna(value) else format(value, format_spec) for value in values]
        if self.stds is not None and values.name in self.stds:
            stds = self.stds.loc[values.index, values.name]
            texts = [
                text if pd.isna(std) else f"{text} ± {std:{format_spec}}" for text, std in zip(texts, stds, strict=True)
            ]
        return [Cell(text, is_numeric, f"./{text}/{Artifact.REPORT}" if is_linked and text else None) for text in texts]


def _is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def _select_float_format(values: pd.Series, significant_digits: int) -> str:
    """Return a fixed-point format, which aligns the column, unless it has very small or very large values."""
    magnitudes = values.abs()[lambda magnitude: magnitude > 0]
    if magnitudes.empty or not 1e-4 < magnitudes.min() <= magnitudes.max() < 1e15:
        return f".{significant_digits}g"
    reference = min(magnitudes.median(), 10 * magnitudes.min())
    return f",.{max(significant_digits - 1 - floor(log10(reference)), 0)}f"


type Tone = Literal["good", "warning", "bad", "neutral"]  # a CSS class


class Headline(NamedTuple):
    value: str
    label: str
    tone: Tone = "neutral"


class Banner(NamedTuple):
    title: str
    sentences: Sequence[str]
    tone: Tone


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    data_label: str = ""  # such as "synthetic"; repeated in each SVG and CSV file, which may be used without the page


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    synthetic_table_names: Sequence[str] = ()
    banner: Banner | None = None
    headlines: Sequence[Headline] = ()
    has_latex: bool = False  # whether each table is also written as LaTeX

    def to_fragment(self) -> str:
        """Return HTML for a notebook: its styles are scoped, and it links to no file."""
        return str(self._render("fragment.html", assets_directory=None))

    def to_files(self) -> dict[str, bytes]:
        """Return the page and its SVG, CSV and LaTeX files, by path relative to the run's or sweep's directory."""
        files: dict[str, bytes] = {}
        for section in self.sections:
            for figure in section.figures:
                files[f"{Artifact.REPORT_ASSETS}/{figure.name}.svg"] = figure.to_svg(section.data_label).encode()
            for table in section.tables:
                files[f"{Artifact.REPORT_ASSETS}/{table.name}.csv"] = table.to_csv(section.data_label)
                if self.has_latex:
                    files[f"{Artifact.REPORT_ASSETS}/{table.name}.tex"] = table.to_latex(section.data_label)
        return files | {Artifact.REPORT.value: self._render("page.html", Artifact.REPORT_ASSETS).encode()}

    def _render(self, template: str, assets_directory: str | None) -> Markup:
        return render_template(template, page=self, assets_directory=assets_directory, max_rows=MAX_DISPLAYED_ROWS)
