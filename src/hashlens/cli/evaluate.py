"""`hashlens evaluate`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, JsonOption, open_collection
from hashlens.cli.terminal import print_json, print_table, show_progress

if TYPE_CHECKING:
    from hashlens.collection import RecallEstimate
    from hashlens.evaluation.own_labels import Evaluation, LabelQuality

_INTERVAL_FORMAT = "{:.2f} ({:.2f}–{:.2f})"
_JSON_KEYS = {"positive_count": "yeses", "negative_count": "noes", "example_maps": "by_picture"}  # as released
_HEADER = ("label", "yes", "no", "by keyword", "with ¼, ½", "precision", "recall", "by picture", "verdict")
_AUDIT_HEADER = ("label", "audited", "found", "missing", "recall", "--all recall", "--all precision", "advice")
_AUDIT_ADVICE = {
    "finish_audit": "finish the audit",
    "larger_audit": "inconclusive: audit {size} images",
    "new_audit": "out of date: audit again",
    "annotate_more": "label more",
    "done": "done",
}
_LEGEND = """\
by keyword: average precision on held-out annotations (90% interval); then with a quarter and half of the training set
precision, recall: of the same predictions, at a probability of 0.5
by picture: the best method for a query by example, and its mean average precision"""


def evaluate_labels(
    directory: DirectoryArgument,
    method: Annotated[
        list[str] | None, Option(help="A method to compare; repeatable. Default: lens, bbshr, itq.", metavar="NAME")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Report each label's audit estimates and cross-validated quality, and whether to annotate more."""
    from hashlens.evaluation import own_labels

    with show_progress() as progress:
        evaluation = own_labels.evaluate(open_collection(directory), method or (), progress=progress)
    if as_json:
        print_json(asdict(evaluation, dict_factory=lambda fields: {_JSON_KEYS.get(k, k): v for k, v in fields}))
        return
    if audits := [_format_audit(quality.label, quality.audit) for quality in evaluation.labels if quality.audit]:
        print("On the whole collection, estimated from audits (90% intervals):")
        print_table(_AUDIT_HEADER, audits)
        print()
    print("On the annotated images only, by cross-validation:")
    print_table(_HEADER, map(_format_row, evaluation.labels))
    if evaluation.curve:
        _print_means(evaluation)
    print("", *own_labels.describe_conclusions(evaluation), sep="\n")


def _format_audit(label: str, audit: RecallEstimate) -> list[object]:
    intervals = (
        (audit.recall, audit.recall_low, audit.recall_high),
        (audit.predicted_recall, audit.predicted_recall_low, audit.predicted_recall_high),
        (audit.predicted_precision, audit.predicted_precision_low, audit.predicted_precision_high),
    )
    return [
        label,
        f"{audit.answered_count}/{audit.sample_size}",
        audit.found_count,
        f"{audit.missing_count:,.0f} ({audit.missing_low:,.0f}–{audit.missing_high:,.0f})",
        *(_INTERVAL_FORMAT.format(*interval) for interval in intervals),
        _AUDIT_ADVICE[audit.advice].format(size=audit.recommended_sample_size),
    ]


def _format_row(quality: LabelQuality) -> list[object]:
    cells = [""] * 5
    if quality.interval:
        cells = [
            _INTERVAL_FORMAT.format(quality.curve[-1], *quality.interval),
            ", ".join(f"{value:.2f}" for value in quality.curve[:-1]),
            *("" if value is None else f"{value:.2f}" for value in (quality.precision, quality.recall)),
            next((f"{method} {value:.2f}" for method, value in quality.example_maps.items()), ""),
        ]
    return [quality.label, quality.positive_count, quality.negative_count, *cells, quality.verdict]


def _print_means(evaluation: Evaluation) -> None:
    print(f"\n{_LEGEND}\n")
    points = zip(evaluation.sizes, evaluation.curve, strict=True)
    print_table(("annotated images", "mAP by keyword"), ((f"{size:,}", f"{value:.3f}") for size, value in points))
    if evaluation.example_maps:
        print()
        rows = ((method, f"{value:.3f}") for method, value in evaluation.example_maps.items())
        print_table((f"method, at {evaluation.bits} bits", "mAP by picture"), rows)
