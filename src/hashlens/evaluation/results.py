"""A study's result rows, and statistics over its runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from hashlens.metrics import Floats

SIGNIFICANCE_MARKS = ((0.001, "*"), (0.01, "#"), (0.05, "&"))  # as in the paper, by the p-value of a one-sided test


@dataclass(frozen=True)
class Results:
    """One row per report part, data set, run, method, code length and relevance criterion."""

    rows: list[dict[str, Any]]

    def where(self, **values: Any) -> Results:
        """Return the rows whose fields equal `values`."""
        return Results([row for row in self.rows if all(row.get(name) == value for name, value in values.items())])

    def group_by(self, *fields: str) -> dict[Any, Results]:
        """Return the rows for each value (or tuple of values) of `fields`, in order of first appearance."""
        groups: dict[Any, Results] = {}
        for row in self.rows:
            key = tuple(map(row.get, fields))
            groups.setdefault(key if len(key) > 1 else key[0], Results([])).rows.append(row)
        return groups

    def group_by_length(self) -> dict[int, Results]:
        """Return the rows for each code length, in ascending order."""
        return dict(sorted(self.group_by("bits").items()))

    def compute_run_means(self, metric: str) -> Floats:
        """Return each run's mean of `metric`, which is a scalar or a curve."""
        runs = self.group_by("run").values()
        return np.array([np.mean([row[metric] for row in run.rows], axis=0) for run in runs], float)

    def mean(self, metric: str) -> Any:
        """Return the mean of `metric` over the runs."""
        return self.compute_run_means(metric).mean(axis=0)

    def compute_deviation(self, metric: str) -> float:
        """Return the standard deviation over the runs, or NaN for a single run."""
        return float(values.std(ddof=1)) if len(values := self.compute_run_means(metric)) > 1 else np.nan

    def difference(self, better: str, worse: str, metric: str) -> PairedDifference:
        """Return method `better` minus method `worse`, paired by run: both had the same queries and labels."""
        return PairedDifference(
            self.where(method=better).compute_run_means(metric) - self.where(method=worse).compute_run_means(metric)
        )


@dataclass(frozen=True)
class PairedDifference:
    values: Floats  # one per run

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return Student's t confidence interval for the mean, or NaNs for a single run."""
        count = len(self.values)
        half_width = stats.t.ppf((1 + confidence) / 2, count - 1) * stats.sem(self.values) if count > 1 else np.nan
        return self.mean - half_width, self.mean + half_width

    def get_significance_mark(self) -> str:
        """Return the paper's mark for the significance of a mean above 0."""
        return next((mark for p, mark in SIGNIFICANCE_MARKS if self.interval(1 - 2 * p)[0] > 0), "")

    def get_verdict(self) -> str:
        low, high = self.interval()
        return "holds" if low > 0 else "reversed" if high < 0 else "needs more runs" if np.isnan(low) else "not shown"
