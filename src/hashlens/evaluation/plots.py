"""Plots, as SVG data URIs. They do not use pyplot, so they need no display and change no global state."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

RC_PARAMS: Any = {
    "text.parse_math": False,  # a tag may contain a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "hashlens",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}
METHOD_COLORS = {
    "BBSHR": "C3", "BBSH": "C1", "BSPLH": "C4", "SPLH": "C0", "DCH": "C9", "BIQH": "C5", "CH": "C6",
    "BSH": "C3", "SH": "C4", "LSH": "C7", "ITQ": "C8", "LensHash": "C2", "Classifier": "black",
}  # fmt: skip


class Panel(NamedTuple):
    title: str
    x_label: str
    y_label: str
    lines: dict[str, tuple[Any, Any]]  # each method's x and y
    log_x: bool = False


@rc_context(RC_PARAMS)
def plot_lines(panels: Sequence[Panel], *, share_y: bool = False) -> str:
    """Return `panels`, three per row, with one legend. The variants of a method ("BSH, all sharing") share a color."""
    styles, handles = _assign_styles(list(dict.fromkeys(name for panel in panels for name in panel.lines))), {}
    column_count, row_count = min(len(panels), 3), -(-len(panels) // 3)
    figure = Figure((3.3 * column_count + 1.9, 3.1 * row_count), layout="constrained")
    for index, panel in enumerate(panels):
        shared_axes = figure.axes[0] if share_y and index else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=shared_axes)
        axes.set(
            title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label, xscale="log" if panel.log_x else "linear"
        )
        axes.grid(color="0.92")
        for name, (x, y) in panel.lines.items():
            (handles[name],) = axes.plot(x, y, marker="o" if len(x) < 10 else "", markersize=3, **styles[name])
            if len(x) < 10:
                axes.set_xticks(x, [f"{value:g}" for value in x])
    figure.legend(list(handles.values()), list(handles), loc="outside right upper", frameon=False)
    return _to_data_uri(figure)


@rc_context(RC_PARAMS)
def plot_binary_matrix(title: str, matrix: ArrayLike, row_names: Sequence[str], x_label: str) -> str:
    """Return an image of `matrix`, with ones dark."""
    figure = Figure((10, 1 + 0.17 * len(row_names)), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, yticks=range(len(row_names)), yticklabels=row_names)
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1.1, aspect="auto", interpolation="none")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _to_data_uri(figure)


def _assign_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    methods = [name.partition(",")[0] for name in names]
    custom_methods = list(dict.fromkeys(method for method in methods if method not in METHOD_COLORS))
    return {
        names[index]: {
            "color": METHOD_COLORS.get(method) or colormaps["Dark2"](custom_methods.index(method) % 8),
            "linestyle": ("-", "--", ":", "-.")[methods[:index].count(method) % 4],
            "linewidth": 1.4 if method in METHOD_COLORS else 2.4,
            "zorder": 3 if index == 0 else 2,  # the paper's method is drawn over its variants
        }
        for index, method in enumerate(methods)
    }


def _to_data_uri(figure: Figure) -> str:
    figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"
