"""`hashlens audit`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, JsonOption, open_collection
from hashlens.cli.terminal import print_json, print_note, print_paths, print_table

if TYPE_CHECKING:
    from hashlens.collection import RecallEstimate

DEFAULT_SAMPLE_SIZE = 100

_ADVICE = {
    "finish_audit": "Too few images are annotated to tell yet: finish the audit.",
    "larger_audit": "The sample is too small to tell. Start a larger audit with --new -n {size}.",
    "annotate_more": "More annotations are worthwhile: `search --all` still has too many misses or false positives.",
    "done": "`search --all` finds most positives, with few false ones: more annotations would add little.",
    "new_audit": "The collection or its annotations have changed much since this audit. Start another with --new.",
}


def audit_label(
    directory: DirectoryArgument,
    label: str,
    count: Annotated[int | None, Option("-n", min=1, help="A new sample's size; by default 100.", metavar="N")] = None,
    is_new: Annotated[bool, Option("--new", help="Start another audit.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List a random sample of images to annotate for LABEL; once they are annotated, estimate how many are missing."""
    collection = open_collection(directory)
    pending, estimate = collection.pending_audit(label), collection.estimate_recall(label)
    if is_new or not (pending or estimate):
        pending = collection.sample_audit(label, count or DEFAULT_SAMPLE_SIZE)
        estimate = collection.estimate_recall(label)
    elif count not in (None, sample_size := estimate.sample_size if estimate else len(pending)):
        print_note(f"The current audit has {sample_size:,} images. Add --new to start one with -n {count}.")
    if as_json:
        items = [{"path": item.path} for item in pending]
        print_json({"label": label, "next": items, "estimate": estimate and asdict(estimate)})
    elif pending:
        print_paths(item.path for item in pending)
        print_note(
            f"Annotate these {len(pending):,} images in this order, with `hashlens label add` (--no for a negative) "
            "or on the page. Then run this command again."
        )
    elif estimate:
        _print_estimate(estimate)
    else:
        print_note("No image is left to audit.")


def _print_estimate(estimate: RecallEstimate) -> None:
    def format_row(title: str, field: str, value: float, number_format: str = ".0%") -> tuple[str, str, str]:
        low, high = getattr(estimate, f"{field}_low"), getattr(estimate, f"{field}_high")
        return title, f"{value:{number_format}}", f"{low:{number_format}} to {high:{number_format}}"

    print_table(
        (f"audit of {estimate.answered_count:,} images", "estimate", "90% interval"),
        [
            ("annotated positives", f"{estimate.found_count:,}", ""),
            format_row("missing positives", "missing", estimate.missing_count, ",.0f"),
            format_row("recall of the annotations", "recall", estimate.recall),
            format_row("recall of --all", "predicted_recall", estimate.predicted_recall),
            format_row("precision of --all", "predicted_precision", estimate.predicted_precision),
        ],
    )
    print(f"\n{_ADVICE[estimate.advice].format(size=estimate.recommended_sample_size)}")
