import json
from dataclasses import asdict

import numpy as np
import pytest
from typer.testing import CliRunner

from hashlens import Collection
from hashlens.cli import app
from hashlens.evaluation.own_labels import describe_conclusions, evaluate
from hashlens.evaluation.own_labels_status import AUDIT_REMINDER, EvaluationStatus, classify_learning_curve
from hashlens.metrics import mean_average_precision
from tests.hashers.lens.synthetic import make_clusters


def create_collection(directory, X):
    collection = Collection.create(directory, bits=32)
    collection.add([str(row) for row in range(len(X))], X)
    return collection


def annotate_rows(collection, name, is_positive, rows):
    collection.answer(name, *([str(row) for row in rows if is_positive[row] == value] for value in (True, False)))


def test_estimate_matches_average_precision_on_unlabelled_rows(tmp_path):
    X, classes = make_clusters(1500, class_count=3, separation=0.25, nuisance=2)
    collection = create_collection(tmp_path, X)
    for label in range(3):
        annotate_rows(collection, str(label), classes == label, range(400))
    evaluation = evaluate(collection, ["itq", "lens"])
    assert collection.generation == 0
    assert (evaluation.sizes, list(evaluation.example_maps), evaluation.skewed) == (
        [75, 150, 300],
        ["lens", "itq"],
        False,
    )
    assert evaluation.curve[0] < evaluation.curve[2]
    collection.train()
    actual = []
    for label in range(3):
        hits = collection.search(keywords=[str(label)], k=1100, unjudged=True)
        actual.append(mean_average_precision([range(len(hits))], [[classes[int(hit.path)] == label for hit in hits]]))
    assert 0.5 < evaluation.curve[-1] == pytest.approx(np.mean(actual), abs=0.06)
    assert all(0.05 < quality.interval[1] - quality.interval[0] < 0.2 for quality in evaluation.labels)


def test_random_labels_score_at_their_base_rate(tmp_path):
    collection = create_collection(tmp_path, make_clusters(400)[0])
    annotate_rows(collection, "coin", np.random.default_rng(1).random(400) < 0.25, range(300))
    (quality,) = evaluate(collection, ["lens"]).labels
    assert quality.average_precision == pytest.approx(0.25, abs=0.08)
    assert quality.example_maps["lens"] < 0.35


@pytest.fixture
def mixed_collection(tmp_path):
    X, classes = make_clusters(400, separation=2)
    collection = create_collection(tmp_path, X)
    annotate_rows(collection, "random", classes == 0, range(120))
    annotate_rows(collection, "rare", np.arange(400) < 3, range(120))
    annotate_rows(
        collection, "searched", classes == 1, [*np.flatnonzero(classes == 1)[:40], *np.flatnonzero(classes == 2)[:10]]
    )
    collection.label([str(row) for row in range(15)], "only positives")
    return collection


def test_status_identifies_labels_without_a_valid_estimate(mixed_collection):
    evaluation = evaluate(mixed_collection, ["lens"])
    assert [(quality.label, quality.verdict, bool(quality.curve)) for quality in evaluation.labels] == [
        ("searched", EvaluationStatus.SELECTION_BIASED, False),
        ("random", EvaluationStatus.GOOD, True),
        ("only positives", EvaluationStatus.TOO_FEW_NEGATIVES, False),
        ("rare", EvaluationStatus.TOO_FEW_POSITIVES, False),
    ]
    mixed_collection.delete_label("random")
    evaluation = evaluate(mixed_collection)
    assert (evaluation.verdict, evaluation.curve, describe_conclusions(evaluation)[-1]) == (
        EvaluationStatus.SELECTION_BIASED,
        [],
        AUDIT_REMINDER,
    )


def test_annotations_from_a_subset_of_classes_are_flagged_as_skewed(tmp_path):
    X, classes = make_clusters(600, class_count=30, separation=2)
    collection = create_collection(tmp_path, X)
    annotate_rows(collection, "one", classes == 0, np.flatnonzero(classes < 15))
    evaluation = evaluate(collection, ["lens"])
    assert (evaluation.verdict, evaluation.skewed) == (EvaluationStatus.GOOD, True)


def test_status_follows_the_learning_curve():
    assert classify_learning_curve([0.5, 0.6, 0.7], 50) == EvaluationStatus.RISING
    assert classify_learning_curve([0.5, 0.7, 0.7], 50) == EvaluationStatus.PLATEAU
    assert classify_learning_curve([0.5, 0.6, 1.0], 5) == EvaluationStatus.IMPRECISE


def test_the_command_prints_a_table_or_json(mixed_collection, tmp_path):
    table = CliRunner().invoke(app, ["evaluate", str(tmp_path)], catch_exceptions=False).stdout
    assert all(
        text in table
        for text in ("too selective to tell", "at 32 bits", "bbshr", "On the annotated images, search is good")
    )
    output = CliRunner().invoke(app, ["evaluate", str(tmp_path), "--json", "--method", "lsh"]).stdout
    evaluation = json.loads(output, parse_constant=pytest.fail)
    assert (list(evaluation["by_picture"]), evaluation["labels"][1]["verdict"]) == (["lsh"], "good")


def test_invalid_arguments_raise_specific_errors(tmp_path):
    collection = create_collection(tmp_path, make_clusters(20)[0])
    with pytest.raises(ValueError, match="Nothing has been labelled"):
        evaluate(collection)
    collection.label(["0"], "dog")
    with pytest.raises(ValueError, match='No method "lnes"'):
        evaluate(collection, ["lnes"])


def test_search_results_of_a_diverse_label_get_no_metrics(tmp_path):
    """The label is 12 of 120 clusters, so the annotated rows are not concentrated. Only their scores show the bias."""
    X, classes = make_clusters(2400, class_count=120, separation=2)
    collection, is_positive = create_collection(tmp_path, X), classes < 12
    annotate_rows(
        collection, "searched", is_positive, [*np.flatnonzero(is_positive)[:70], *np.flatnonzero(~is_positive)[:70]]
    )
    annotate_rows(collection, "random", is_positive, range(300))
    qualities = {quality.label: quality for quality in evaluate(collection, ["lens"]).labels}
    assert (qualities["searched"].verdict, qualities["searched"].average_precision) == (
        EvaluationStatus.SELECTION_BIASED,
        None,
    )
    assert qualities["random"].average_precision > 0.6


def test_audit_estimate_is_reported_when_cross_validation_is_not(tmp_path):
    X, classes = make_clusters(600, separation=1.5)
    collection, is_positive = create_collection(tmp_path, X), classes == 0
    annotate_rows(collection, "dog", is_positive, np.flatnonzero(is_positive)[:30])
    assert evaluate(collection).labels[0].audit is None
    annotate_rows(collection, "dog", is_positive, [int(item.path) for item in collection.sample_audit("dog", n=60)])
    evaluation, expected = evaluate(collection, ["lens"]), collection.estimate_recall("dog")
    assert (evaluation.labels[0].audit, evaluation.labels[0].curve) == (expected, [])
    assert expected.missing_low <= is_positive.sum() - expected.found_count <= expected.missing_high
    assert AUDIT_REMINDER not in describe_conclusions(evaluation)
    table, output = (
        CliRunner().invoke(app, ["evaluate", str(tmp_path), *options]).stdout for options in ([], ["--json"])
    )
    assert f"{expected.recall:.2f} ({expected.recall_low:.2f}–{expected.recall_high:.2f})" in table
    assert json.loads(output)["labels"][0]["audit"] == asdict(expected)
