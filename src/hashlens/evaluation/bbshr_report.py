"""The report on the BBSHR paper: Table 1 and Figs. 2 to 8, with the published values beside ours."""

from collections.abc import Iterator
from pathlib import Path

from hashlens.evaluation import tables
from hashlens.evaluation.plots import Panel, plot_lines
from hashlens.evaluation.published_results import PUBLISHED_METHODS, get_published_area
from hashlens.evaluation.report_files import write_html
from hashlens.evaluation.results import Results
from hashlens.metrics import RECALL_LEVELS

CLAIMS = [
    ("BBSHR", "BBSH"),
    ("BBSHR, 10 voters", "BBSH"),
    ("BBSH", "BSPLH"),
    ("BBSHR, linear", "BBSH, linear"),
    ("BBSH, linear", "BSPLH, linear"),
]


def write_report(results: Results, directory: Path) -> None:
    """Write report.html and the CSV files."""
    main_results, p_sweep = results.where(part="table"), results.where(part="p")
    tables.write_csv_files(directory, results, CLAIMS, "area")
    write_html(
        directory / "report.html",
        "bbshr.html",
        title="BBSHR, reproduced",
        runs=tables.format_run_count(main_results),
        published_differences=_build_difference_table(main_results),
        comparison_plot=plot_comparison(main_results),
        area_tables=_build_area_tables(main_results),
        claim_tables=tables.build_claim_tables(main_results, CLAIMS, "area"),
        unseen_table=tables.build_dataset_table(results.where(part="unseen"), "map", "mAP"),
        curve_plots={bits: _plot_curves(rows, bits) for bits, rows in main_results.group_by_length().items()},
        sweep_runs=tables.format_run_count(p_sweep),
        sweep_plot=p_sweep.rows and _plot_sweeps(p_sweep, results.where(part="m")),
        ablation_table=tables.build_dataset_table(results.where(part="readings"), "area", "Area"),
    )


def plot_comparison(results: Results) -> str:
    """Return the area against the code length for our BBSHR, the published BBSHR and the strongest baselines."""
    panels = []
    for data, rows in results.group_by("data").items():
        curves = tables.compute_mean_curves(rows, "bits", "area")
        lines = {name: curves[name] for name in ("BBSHR", "BBSHR, linear", "LensHash", "Classifier")}
        if published := {bits: area for bits in lines["BBSHR"][0] if (area := get_published_area(data, bits, "BBSHR"))}:
            lines["BBSHR, published"] = list(published), list(published.values())
        panels.append(Panel(data, "bits per table", "area under the precision-recall curve", lines))
    return plot_lines(panels)


def _build_difference_table(results: Results) -> tables.Table:
    def build_cell(data: str, method: str) -> tables.Cell:
        differences = [
            rows.mean("area") - published
            for bits, rows in results.where(data=data, method=method).group_by("bits").items()
            if (published := get_published_area(data, bits, method))
        ]
        return tables.Cell(" to ".join(dict.fromkeys(f"{x:+.3f}" for x in (min(differences), max(differences)))))

    datasets = dict.fromkeys(
        data for data, bits in results.group_by("data", "bits") if get_published_area(data, bits, "BBSHR")
    )
    rows = [[tables.Cell(method), *(build_cell(data, method) for data in datasets)] for method in PUBLISHED_METHODS]
    return tables.Table("", ["method", *datasets], rows)


def _build_area_tables(results: Results) -> Iterator[tables.Table]:
    def build_cell(column: Results, data: str, bits: int, method: str) -> tables.Cell:
        published = get_published_area(data, bits, method)
        mark = column.difference("BBSHR", method, "area").get_significance_mark()
        detail = f"mAP {column.where(method=method).mean('map'):.3f}" + (
            f" · paper {published:.3f}" if published else ""
        )
        return tables.build_metric_cell(column, method, "area", mark, detail)

    for data, rows in results.group_by("data").items():
        columns, methods = rows.group_by_length(), rows.group_by("method")
        yield tables.Table(
            data,
            ["method", *(f"{bits} bits" for bits in columns)],
            [
                [tables.build_method_cell(method, methods[method])]
                + [build_cell(column, data, bits, method) for bits, column in columns.items()]
                for method in dict.fromkeys([*PUBLISHED_METHODS, *methods])
            ],
        )


def _plot_curves(results: Results, bits: int) -> str:
    """Return the precision-recall curves. Variants, whose names contain a comma, are omitted."""
    panels = []
    for data, rows in results.group_by("data").items():
        methods = rows.group_by("method")
        lines = {name: (RECALL_LEVELS, methods[name].mean("precisions")) for name in methods if "," not in name}
        panels.append(Panel(f"{data}, {bits} bits", "recall", "precision", lines))
    return plot_lines(panels)


def _plot_sweeps(p_sweep: Results, m_sweep: Results) -> str:
    title = "{data}, {bits} bits".format_map(p_sweep.rows[0])
    sweeps = {"p, the fraction of unlabelled rows in a bag": p_sweep, "m, the number of tables": m_sweep}
    return plot_lines(
        [
            Panel(title, name, "area", tables.compute_mean_curves(rows, "value", "area"))
            for name, rows in sweeps.items()
        ],
        share_y=True,
    )
