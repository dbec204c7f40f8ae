"""Results as tables of text, the same in a terminal and on a page."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pbayes.errors import counted
from pbayes.model.explanations import RowExplanation, Rule
from pbayes.tables.encoding import Column
from pbayes.tables.values import spell

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    """Headers and rows. The first ``text_columns`` are aligned left, and the others right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1


def short(number: float) -> str:
    """Three digits, without an exponent for ordinary sizes.

    >>> [short(x) for x in (0.01234, 2.5, 1234.5, 3e9)]
    ['0.0123', '2.5', '1,234', '3e+09']
    """
    return f"{number:,.0f}" if 100 <= abs(number) < 1e6 else f"{number:.3g}"


def _evidence(log_bayes_factor: float) -> str:
    return f"{log_bayes_factor / math.log(10):.1f}"


def _from_frame(frame: "pd.DataFrame", formats: dict[str, str], text_columns: int = 1) -> Table:
    """``formats`` maps each header to a format string over the frame's columns and index."""
    records = frame.reset_index().to_dict("records")
    rows = [[text.format_map(record) for text in formats.values()] for record in records]
    return Table(list(formats), rows, text_columns)


def columns_table(columns: Sequence[Column]) -> Table:
    """The type that each column was given."""

    def values(column: Column) -> str:
        items = column.levels or [str(spell(cut)) for cut in column.cuts]
        cut = [item if len(item) <= 16 else item[:15] + "…" for item in items[:5]]
        shown = ", ".join(cut) + ", …" * (len(items) > 5)
        if column.kind == "nominal":
            return f"{counted(len(items), 'level')}: {shown}"
        return f"cut at {shown}" if items else ""

    return Table(["Column", "Type", "Values"], [[c.name, c.kind, values(c)] for c in columns], 3)


def columns_line(columns: Sequence[Column]) -> str:
    """The types in a sentence, which names every column that is not nominal."""
    counts = Counter(column.kind for column in columns)
    parts = [f"{counts['nominal']:,} nominal"] if counts["nominal"] else []
    for kind, word in (("numeric", "numeric"), ("ignore", "left out")):
        if names := [column.name for column in columns if column.kind == kind]:
            parts.append(f"{len(names):,} {word} ({', '.join(names)})")
    return f"Columns: {'; '.join(parts)}."


def rules_table(rules: Sequence[Rule]) -> Table:
    """Rules, with the summaries that their kind of model has."""
    columns: dict[str, list[Any]] = {
        "If": [str(rule.condition) for rule in rules],
        "Class": [rule.label for rule in rules],
        "Odds ×": [short(rule.multiplier) for rule in rules],
        "90% interval": [
            rule.interval and " to ".join(map(short, rule.interval)) for rule in rules
        ],
        "Rows": [f"{round(rule.support, 1):,.12g}" for rule in rules],
        "log10 BF": [
            None if rule.log_bayes_factor is None else _evidence(rule.log_bayes_factor)
            for rule in rules
        ],
        "Inclusion": [rule.inclusion and f"{rule.inclusion:.0%}" for rule in rules],
    }
    columns = {header: cells for header, cells in columns.items() if None not in cells}
    return Table(list(columns), list(zip(*columns.values(), strict=True)), 2)


def row_table(row: RowExplanation, classes: Sequence[Any]) -> Table:
    """One row's contributions, class by class, each class with its sum and its probability."""
    mentioned = {row.prediction, *(part.label for part in row.contributions)}
    lines: list[list[object]] = []
    for i in sorted(range(len(classes)), key=lambda i: -row.probability[i]):
        if classes[i] not in mentioned and len(classes) > 2:
            continue
        parts = [("the other model", row.base[i])] if row.base[i] else []
        parts += [(str(p.condition), p.theta) for p in row.contributions if p.label == classes[i]]
        parts += [("all other rules", row.rest[i])] if row.rest[i] else []
        lines.append([classes[i], "score", f"= {row.score[i]:+.3f}", f"{row.probability[i]:.3f}"])
        lines += [["", f"  {name}", f"{theta:+.3f}", ""] for name, theta in parts]
    return Table(["Class", "Rule", "Adds", "Probability"], lines, 2)


def scores_table(scores: "pd.DataFrame") -> Table:
    """An evaluation's scores with their standard errors."""
    formats = {
        "Model": "{model}",
        "Error": "{error:.1%} ± {error_se:.1%}",
        "Log loss": "{log_loss:.3f} ± {log_loss_se:.3f}",
        "Difference": "{extra_log_loss:+.3f} ± {extra_log_loss_se:.3f}",
        "Calibration": "{calibration_error:.3f} ± {calibration_error_se:.3f}",
    }
    table = _from_frame(scores, formats)
    own, *others = table.rows
    return table._replace(rows=[[*own[:3], "", *own[4:]], *others])


def findings_table(findings: "pd.DataFrame") -> Table:
    """An audit's subgroups."""
    shown = findings.assign(
        **{name: findings[name].map(short) for name in ("support", "multiplier", "lower", "upper")},
        corrected=findings["corrected"].map(_evidence),
    )
    formats = {
        "Subgroup": "{condition}",
        "Class": "{class}",
        "Rows": "{support}",
        "Predicted": "{predicted:.1%}",
        "Observed": "{observed:.1%}",
        "Repair: odds ×": "{multiplier} ({lower} to {upper})",
        "Corrected log10 BF": "{corrected}",
    }
    return _from_frame(shown, formats, 2)


_GAPS = {
    "Unsafe": "{unsafe:,}",
    "Median gap": "{median_gap:.4f}",
    "Largest gap": "{largest_gap:.4f}",
}


def estimates_table(estimates: "pd.DataFrame") -> Table:
    """A validation's summary for each estimate."""
    formats = {
        "Estimate": "{estimate}",
        "Mean KL": "{mean_kl:.1e}",
        "Largest KL": "{largest_kl:.1e}",
    }
    return _from_frame(estimates, formats | _GAPS)


def support_table(by_support: "pd.DataFrame") -> Table:
    """A validation's summary by the number of covered rows."""
    return _from_frame(
        by_support, {"Covered rows": "{covered_rows}", "Patches": "{patches:,}"} | _GAPS
    )


def patches_table(patches: "pd.DataFrame") -> Table:
    """Some of a validation's patches."""
    formats = {"Patch": "{patch}", "Condition": "{condition}", "Class": "{class}"}
    formats |= {"Rows": "{support:,.6g}", "θ": "{theta:.3f}", "KL": "{kl:.1e}", "Gap": "{gap:.4f}"}
    return _from_frame(patches, formats, 3)


def orders_table(orders: "pd.DataFrame") -> Table:
    """A validation's sequential fits beside the joint average."""
    formats = {"Order": "{order}", "Mean KL": "{kl:.4f}", "Mean gap": "{mean_gap:.4f}"}
    formats |= {"Largest gap": "{largest_gap:.3f}", "Same class": "{agreement:.1%}"}
    return _from_frame(orders, formats | {"Log loss": "{log_loss:.3f}"})


def checks_table(checks: "pd.DataFrame") -> Table:
    """A validation's cross-checks."""
    formats = {
        "Patch": "{patch}",
        "Chosen": "{chosen}",
        "Tuned θ": "{tuned_theta:.4f}",
        "optax θ": "{optax_theta:.4f}",
        "Exact E[θ]": "{mean_theta:.3f}",
        "NUTS E[θ]": "{nuts_mean_theta:.3f} ± {nuts_mcse_theta:.3f}",
        "R-hat": "{r_hat:.3f}",
        "ESS": "{ess:.0f}",
        "Div.": "{divergences}",
    }
    return _from_frame(checks, formats, 2)
