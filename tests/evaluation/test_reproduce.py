"""Both studies end to end, on small data sets."""

import csv
import sys

import pytest

from hashlens.cli import main
from hashlens.evaluation.reproduce import reproduce_bbshr, reproduce_bsh
from hashlens.hashers import LSH
from tests.evaluation.synthetic_datasets import write_datasets

CUSTOM_SOURCE = """
from hashlens.hashers import LSH

class Custom(LSH):
    pass
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_datasets(tmp_path_factory.mktemp("data"))


@pytest.fixture
def run_reproduce(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hashlens", "reproduce", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_command


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_bbshr_study_includes_custom_method_from_a_file(run_reproduce, data, tmp_path):
    (tmp_path / "usps.npz").write_bytes((data / "digits.npz").read_bytes())
    (tmp_path / "my_hashers.py").write_text(CUSTOM_SOURCE)
    options = "--data", ".", "--dataset", "usps", "--runs", 1, "--bits", 16, "--sweeps", "--method", "my_hashers:Custom"
    status, out, _ = run_reproduce("bbshr", *options)
    rows, page = (
        read_csv(tmp_path / "report-bbshr/summary.csv"),
        (tmp_path / "report-bbshr/report.html").read_text("utf-8"),
    )
    table = {row["method"]: row for row in rows if row["part"] == "table"}
    assert status == 0
    assert {row["part"] for row in rows} == {"table", "unseen", "readings", "p", "m"}
    assert {"BBSH", "BIQH", "DCH, anchored", "CH", "BSPLH, linear", "SPLH", "Classifier", "LensHash"} < set(table)
    assert table["BBSHR"]["published_area"] == "0.709"
    assert table["ITQ"]["stored_bits"] == table["BBSHR"]["stored_bits"] == "80"
    assert float(table["BBSHR"]["area"]) > float(table["LSH"]["area"]) == float(table["Custom (yours)"]["area"])
    for text in out, page:
        assert "Custom (yours)" in text
        assert f"{float(table['BBSHR']['area']):.3f}" in text
        assert "paper 0.709" in text


def test_bsh_report_escapes_tags(run_reproduce, data, tmp_path):
    (data / "R&D.npz").write_bytes((data / "tagged.npz").read_bytes())
    options = "--data", data, "--dataset", "R&D", "--dataset", "digits", "--runs", 2, "--bits", 2, "--bits", 3
    assert run_reproduce("bsh", *options, "--out", "out")[0] == 0
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert ("R&amp;D" in page, "R&D" in page, "<b>" in page) == (True, False, False)
    assert not any(row["label"].startswith("=") for row in read_csv(tmp_path / "out/association.csv"))
    claims = read_csv(tmp_path / "out/claims.csv")
    assert {"BSH, all sharing", "BSH, random sharing", "SPLH", "SH", "LSH"} < {row["worse"] for row in claims}
    assert all(float(row["low"]) <= float(row["difference"]) <= float(row["high"]) for row in claims)


def test_study_resumes_and_reruns_only_changed_jobs(data, tmp_path):
    def run_study(progress, **options):
        return reproduce_bsh(tmp_path, data, datasets=["tagged"], lengths=[2], runs=1, progress=progress, **options)

    def count_jobs_run(**options):
        steps = []
        run_study(lambda *step: steps.append(step), **options)
        return len(steps)

    def raise_interrupt(stage, completed, total):
        if completed == total - 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(raise_interrupt)
    next((tmp_path / "journal").iterdir()).write_text("[{")
    assert [count_jobs_run(), count_jobs_run(), count_jobs_run(methods=[LSH()])] == [3, 0, 1]
    assert count_jobs_run(training=40) > 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["bbshr"], "No mnist.npz"),
        (["bbshr", "--dataset", "tagged"], "needs a class for each row"),
        (["bbshr", "--dataset", "digits", "--bits", 65], "64 columns"),
        (["bbshr", "--runs", 0], "runs must be at least 1"),
        (["bsh", "--bits", 0], "from 1 to"),
        (["bsh", "--training", 3], "at least 20"),
        (["bsh", "--method", "nowhere:Custom"], "Cannot import"),
    ],
)
def test_invalid_option_prints_one_line_before_any_job_runs(run_reproduce, data, tmp_path, options, message):
    status, _, error = run_reproduce(*options, "--data", data)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert not list(tmp_path.rglob("*.json"))


def test_a_method_must_be_a_hasher(data, tmp_path):
    with pytest.raises(ValueError, match="instance of a Hasher"):
        reproduce_bbshr(tmp_path, data, methods=[LSH])
