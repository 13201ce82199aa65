"""The report on BSH: quality by code length, the sharing ablations, the association matrix and convergence."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hashlens.evaluation import tables
from hashlens.evaluation.plots import Panel, plot_binary_matrix, plot_lines
from hashlens.evaluation.ranking_metrics import DEPTHS
from hashlens.evaluation.report_files import write_csv, write_html
from hashlens.evaluation.results import Results

CLAIMS = [
    ("BSH", baseline)
    for baseline in ("SPLH", "SH", "LSH", "BSH, all sharing", "BSH, random sharing", "BSH, all sharing, chosen")
]
DEPTH_PLOT_BITS = 24  # as in the authors' slides


def write_report(results: Results, directory: Path) -> None:
    """Write report.html and the CSV files."""
    main_results = results.where(part="table")
    longest = main_results.where(bits=max(main_results.group_by("bits")))
    associations = (
        [row["data"], row["run"], bit, row["labels"][label]]
        for row in (rows.rows[0] for rows in longest.where(method="BSH").group_by("data", "run").values())
        for bit, label in np.argwhere(np.transpose(row["association"])).tolist()
    )
    write_csv(directory / "association.csv", ["data", "run", "bit", "label"], associations)
    tables.write_csv_files(directory, results, CLAIMS, "map")
    write_html(
        directory / "report.html",
        "bsh.html",
        title="Boosted shared hashing, reproduced",
        runs=tables.format_run_count(main_results),
        quality=_build_quality_sections(main_results),
        claim_tables=tables.build_claim_tables(main_results, CLAIMS, "map"),
        unseen_table=tables.build_dataset_table(results.where(part="unseen"), "map", "mAP"),
        sharing_plots={data: _plot_sharing(rows, data) for data, rows in longest.group_by("data").items()},
    )


def _build_quality_sections(results: Results) -> Iterator[tuple[tables.Table, str]]:
    """Yield a table and a plot for each data set and relevance criterion."""

    def build_cell(column: Results, method: str) -> tables.Cell:
        good_neighbors = tables.format_mean(column.where(method=method), "good", 1)
        return tables.build_metric_cell(column, method, "map", detail=good_neighbors)

    for (data, relevant), rows in results.group_by("data", "relevant").items():
        columns = rows.group_by_length()
        table = tables.Table(
            f"{data}; relevant: {relevant}",
            ["method", *(f"{bits} bits" for bits in columns)],
            [
                [tables.build_method_cell(method, method_rows), *(build_cell(c, method) for c in columns.values())]
                for method, method_rows in rows.group_by("method").items()
            ],
        )
        bits = min(columns, key=lambda bits: abs(bits - DEPTH_PLOT_BITS))
        hits = {name: (DEPTHS, group.mean("hits")) for name, group in columns[bits].group_by("method").items()}
        panels = [
            Panel("mAP", "bits per query", "mAP", tables.compute_mean_curves(rows, "bits", "map")),
            Panel(
                "Good neighbours",
                "bits per query",
                "in the first 100",
                tables.compute_mean_curves(rows, "bits", "good"),
            ),
            Panel(f"Good neighbours, {bits} bits", "depth of the ranking", "good neighbours", hits, log_x=True),
        ]
        yield table, plot_lines(panels)


def _plot_sharing(results: Results, data: str) -> tuple[str, str]:
    """Return the plot of loss and sharing rate, and that of the association matrix."""
    methods = results.group_by("method")
    losses = {
        method: (np.arange(1, rows.rows[0]["stored_bits"] + 1), rows.mean("losses"))
        for method, rows in methods.items()
        if "losses" in rows.rows[0]
    }
    bit_counts, first_run = losses["BSH"][0], methods["BSH"].rows[0]
    sharing_rates = methods["BSH"].mean("association").mean(axis=0).cumsum() / bit_counts
    panels = [
        Panel(f"Convergence, {data}", "bits learned", "loss / initial loss", losses),
        Panel(
            f"Sharing rate, {data}", "bits learned", "fraction of labels per bit", {"BSH": (bit_counts, sharing_rates)}
        ),
    ]
    labels = list(map(str, first_run["labels"]))
    return plot_lines(panels), plot_binary_matrix(
        f"Association matrix, {data}", first_run["association"], labels, "bit"
    )
