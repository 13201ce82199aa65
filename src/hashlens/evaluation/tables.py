"""The tables that both reports share, for the HTML page and as CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hashlens.evaluation.published_results import get_published_area
from hashlens.evaluation.ranking_metrics import DEPTHS
from hashlens.evaluation.report_files import write_csv
from hashlens.evaluation.results import PairedDifference, Results
from hashlens.metrics import RECALL_LEVELS

type Claim = tuple[str, str]  # that the first method outperforms the second

KEY_FIELDS = ("part", "data", "relevant", "method", "bits", "stored_bits", "value")
METRIC_COLUMNS = {"area": "area", "map": "map", "good": "good_neighbours_in_100"}


class Cell(NamedTuple):
    text: str
    detail: str = ""  # a second line
    css_class: str = ""


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Cell]]  # the first cell of a row is its heading


def format_mean(results: Results, metric: str, digits: int = 3) -> str:
    """Return "mean ± standard deviation" over the runs."""
    deviation = results.compute_deviation(metric)
    return f"{results.mean(metric):.{digits}f}" + ("" if np.isnan(deviation) else f" ± {deviation:.{digits}f}")


def format_run_count(results: Results) -> str:
    return f"{count} runs" if (count := len(results.group_by("run"))) > 1 else "1 run"


def build_metric_cell(column: Results, method: str, metric: str, mark: str = "", detail: str = "") -> Cell:
    """Return a method's mean, highlighted if it is the highest in `column`."""
    means = {name: rows.mean(metric) for name, rows in column.group_by("method").items()}
    css_class = "best" if means[method] == max(means.values()) else ""
    return Cell(f"{format_mean(column.where(method=method), metric)} {mark}", detail, css_class)


def build_method_cell(method: str, results: Results) -> Cell:
    """Return a method's name and its stored bits: a constant, or a multiple of the column's code length."""
    ratios = {row["stored_bits"] / row["bits"] for row in results.rows}
    is_fixed = len(results.group_by("stored_bits")) == 1 or len(ratios) > 1
    return Cell(method, f"stores {results.rows[0]['stored_bits'] if is_fixed else f'{ratios.pop():g} ×'} bits")


def compute_mean_curves(results: Results, x_field: str, metric: str) -> dict[str, tuple[Any, Any]]:
    """Return, for each method, the sorted values of `x_field` and the mean of `metric` at each."""
    return {
        method: (xs := sorted(rows.group_by(x_field)), [rows.where(**{x_field: x}).mean(metric) for x in xs])
        for method, rows in results.group_by("method").items()
    }


def build_claim_tables(results: Results, claims: Sequence[Claim], metric: str) -> Iterator[Table]:
    """Yield a table of paired differences by code length, for each data set and relevance criterion."""
    for (data, relevant), rows in results.group_by("data", "relevant").items():
        columns = _group_by_length_with_total(rows)
        yield Table(
            f"{data}; relevant: {relevant}",
            ["claim", *(f"{bits} bits" if bits != "all" else "mean over lengths" for bits in columns)],
            [
                [Cell(" > ".join(claim)), *(_build_claim_cell(c.difference(*claim, metric)) for c in columns.values())]
                for claim in claims
            ],
        )


def build_dataset_table(results: Results, metric: str, caption: str) -> Table | None:
    """Return a table with a column per data set for results of one code length, or None if there are no results."""
    if not (columns := results.group_by("data")):
        return None
    return Table(
        f"{caption}; {results.rows[0]['bits']} bits, {format_run_count(results)}",
        ["method", *columns],
        [
            [build_method_cell(method, rows), *(build_metric_cell(c, method, metric) for c in columns.values())]
            for method, rows in results.group_by("method").items()
        ],
    )


def write_csv_files(directory: Path, results: Results, claims: Sequence[Claim], metric: str) -> None:
    """Write runs.csv, summary.csv, curves.csv and claims.csv. The published values are areas."""
    fields = [*KEY_FIELDS, "run", *METRIC_COLUMNS, "fit_seconds"]
    statistics = [name + suffix for name in METRIC_COLUMNS.values() for suffix in ("", "_deviation")]
    main_results = results.where(part="table")
    write_csv(
        directory / "runs.csv",
        [METRIC_COLUMNS.get(name, name) for name in fields],
        ([row.get(name) for name in fields] for row in results.rows),
    )
    write_csv(
        directory / "summary.csv",
        [*KEY_FIELDS, "runs", *statistics, "published_area"],
        _iterate_summary_rows(results, has_published=metric == "area"),
    )
    write_csv(directory / "curves.csv", [*KEY_FIELDS, "x_name", "x", "y_name", "y"], _iterate_curve_rows(main_results))
    write_csv(
        directory / "claims.csv",
        ["data", "relevant", "bits", "better", "worse", "figure", "difference", "low", "high", "verdict"],
        _iterate_claim_rows(main_results, claims, metric),
    )


def _build_claim_cell(difference: PairedDifference) -> Cell:
    (low, high), verdict = difference.interval(), difference.get_verdict()
    return Cell(f"{difference.mean:+.3f} {verdict}", "" if np.isnan(low) else f"{low:+.4f} to {high:+.4f}", verdict)


def _group_by_length_with_total(results: Results) -> dict[Any, Results]:
    groups: dict[Any, Results] = results.group_by_length()
    return groups | {"all": results} if len(groups) > 1 else groups


def _iterate_summary_rows(results: Results, has_published: bool) -> Iterator[list[Any]]:
    for key, rows in results.group_by(*KEY_FIELDS).items():
        part, data, _, method, bits, *_ = key
        statistics = [value for name in METRIC_COLUMNS for value in (rows.mean(name), rows.compute_deviation(name))]
        published = get_published_area(data, bits, method) if has_published and part == "table" else None
        yield [*key, len(rows.rows), *statistics, published]


def _iterate_curve_rows(results: Results) -> Iterator[list[Any]]:
    for key, rows in results.group_by(*KEY_FIELDS).items():
        curves: dict[str, Any] = {
            "precisions": ("recall", RECALL_LEVELS, "precision"),
            "hits": ("depth", DEPTHS, "good_neighbours"),
            "losses": ("bits_learned", range(1, rows.rows[0]["stored_bits"] + 1), "loss"),
        }
        for field, (x_name, xs, y_name) in curves.items():
            if field in rows.rows[0]:
                yield from ([*key, x_name, x, y_name, y] for x, y in zip(xs, rows.mean(field), strict=True))


def _iterate_claim_rows(results: Results, claims: Sequence[Claim], metric: str) -> Iterator[list[Any]]:
    for key, rows in results.group_by("data", "relevant").items():
        for claim in claims:
            for bits, column in _group_by_length_with_total(rows).items():
                difference = column.difference(*claim, metric)
                yield [*key, bits, *claim, metric, difference.mean, *difference.interval(), difference.get_verdict()]
