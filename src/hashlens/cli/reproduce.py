"""`hashlens reproduce`: the experiments of the BBSHR and BSH papers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from hashlens.cli.terminal import escape_control_characters, print_note, print_table, show_progress

if TYPE_CHECKING:
    from hashlens.evaluation.results import Results

app = Typer(help="Run a paper's experiments, and write an HTML report and CSV files.", no_args_is_help=True)

DataOption = Annotated[Path | None, Option(help="A directory of NAME.npz files. Default: download from OpenML.")]
OutOption = Annotated[Path, Option(help="The output directory. Run again with the same one to resume.")]
RunsOption = Annotated[int, Option(help="The number of random splits.")]
DatasetsOption = Annotated[list[str] | None, Option("--dataset", help="Only this data set; repeatable.")]
LengthsOption = Annotated[list[int] | None, Option("--bits", help="Only this code length; repeatable.")]
MethodsOption = Annotated[list[str] | None, Option("--method", help="Add a Hasher, as package:Class; repeatable.")]


@app.command("bbshr")
def run_bbshr_study(
    data: DataOption = None,
    out: OutOption = Path("report-bbshr"),
    runs: RunsOption = 10,
    datasets: DatasetsOption = None,
    lengths: LengthsOption = None,
    methods: MethodsOption = None,
    sweeps: Annotated[bool | None, Option(help="Also sweep p and m. Default: on, unless --bits is given.")] = None,
) -> None:
    """Table 1 and Figs. 2 to 8 of Ng et al. (2018), on mnist, cifar10 and usps. --bits is per table."""
    from hashlens.evaluation import bbshr_study, reproduce

    with show_progress() as progress:
        results = reproduce.reproduce_bbshr(
            out,
            data,
            datasets=datasets or bbshr_study.DATASETS,
            lengths=lengths or bbshr_study.CODE_LENGTHS,
            runs=runs,
            methods=_make_importable(methods),
            sweeps=not lengths if sweeps is None else sweeps,
            progress=progress,
        )
    _print_results(results, "area", "area under the precision-recall curve", out)


@app.command("bsh")
def run_bsh_study(
    data: DataOption = None,
    out: OutOption = Path("report-bsh"),
    runs: RunsOption = 10,
    datasets: DatasetsOption = None,
    lengths: LengthsOption = None,
    methods: MethodsOption = None,
    training: Annotated[int | None, Option(help="Labelled rows. Default: 3,000, or 1,000 of a tagged set.")] = None,
) -> None:
    """The experiments of Liu et al. (2012), on cifar10 and corel5k. --bits is per query."""
    from hashlens.evaluation import bsh_study, reproduce

    if data is None and not datasets:
        print_note("Without --data there is no tagged data set, so only cifar10 is used.")
        datasets = ["cifar10"]
    with show_progress() as progress:
        results = reproduce.reproduce_bsh(
            out,
            data,
            datasets=datasets or bsh_study.DATASETS,
            lengths=lengths or bsh_study.CODE_LENGTHS,
            runs=runs,
            methods=_make_importable(methods),
            training=training,
            progress=progress,
        )
    _print_results(results, "map", "mAP", out)


def _make_importable(methods: list[str] | None) -> list[str]:
    """Return `methods`, after appending the working directory to `sys.path` so that their modules can be there."""
    if methods:
        sys.path.append(str(Path.cwd()))
    return methods or []


def _print_results(results: Results, metric: str, metric_name: str, output_directory: Path) -> None:
    from hashlens.evaluation.published_results import PUBLISHED_METHODS, get_published_area
    from hashlens.evaluation.tables import format_mean

    def format_cell(results: Results) -> str:
        row = results.rows[0]
        is_published = metric == "area" and row["method"] in PUBLISHED_METHODS
        published = is_published and get_published_area(row["data"], row["bits"], row["method"])
        return format_mean(results, metric) + (f" (paper {published:.3f})" if published else "")

    for (data, relevant), rows in results.where(part="table").group_by("data", "relevant").items():
        print(escape_control_characters(f"{data}: {metric_name}; relevant: {relevant}"))
        print_table(
            ["method", *(f"{bits} bits" for bits in rows.group_by_length())],
            (
                [method, *map(format_cell, method_rows.group_by_length().values())]
                for method, method_rows in rows.group_by("method").items()
            ),
        )
        print()
    print_note(f"Wrote {output_directory / 'report.html'}, and CSV files in the same directory.")
