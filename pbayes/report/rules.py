"""A model's rules, and what they add to the scores of a row."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes.model.explanations import Contribution, RowExplanation, Rule
from pbayes.report.plots import COLOURS, wrapped
from pbayes.report.sections import Plot, Section, Table, short, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RULES_DRAWN = 30
_LINE = 75

_MEANING = (
    "Where a rule's condition holds, the odds of its class are multiplied. The rules that a row "
    "meets act together, so a multiplier is what a rule adds to the others, and not the effect of "
    "its condition alone."
)
_TOO_MANY = (
    "In an average, many rules share each effect, and some offset others. For a list that can be "
    "read by itself, fit with --compact."
)
_MEANING_BY_HEADER = {
    "90% interval": "Lines are 90% credible intervals.",
    "log10 BF": "A log10 Bayes factor (BF) above 1 is strong evidence for a rule.",
    "Inclusion": "Inclusion is the share of the averaged classifiers that have exactly this rule. "
    "The multiplier counts those that lack it too, and so is what the rule does to a row.",
}


def rules_section(rules: Sequence[Rule], target: str | None, **limits: Any) -> Section:
    """Rules as a plot and as a table. ``limits`` are the fields of `Table` that shorten it."""
    if not rules:
        return Section("", [])
    table = replace(_rules_table(rules), **limits)
    meanings = [text for header, text in _MEANING_BY_HEADER.items() if header in table.headers]
    draw = partial(draw_rules, rules[:MOST_RULES_DRAWN], target)
    plot = Plot("rules", "The odds multiplier of each rule", draw, " ".join([_MEANING, *meanings]))
    advice = [_TOO_MANY] if "Inclusion" in table.headers else []
    return Section("The strongest rules", [*advice, plot, table])


def _rules_table(rules: Sequence[Rule]) -> Table:
    """The table has only the summaries that this kind of model has."""
    columns: dict[str, list[Any]] = {
        "If": [str(rule.condition) for rule in rules],
        "Odds of": [rule.label for rule in rules],
        "Odds ×": [short(rule.mean_multiplier) for rule in rules],
        "90% interval": [
            rule.interval and (" to ".join(map(short, rule.interval)) if _is_sure(rule) else "")
            for rule in rules
        ],
        "Rows": [f"{round(rule.support, 1):,.12g}" for rule in rules],
        "log10 BF": [evidence(rule.log_bayes_factor) for rule in rules],
        "Inclusion": [rule.inclusion and f"{rule.inclusion:.0%}" for rule in rules],
    }
    known = {header: cells for header, cells in columns.items() if None not in cells}
    return Table.of_columns(known, text_columns=2)


def _is_sure(rule: Rule) -> bool:
    """Whether the interval, which is that of the draws with the rule, describes its multiplier."""
    return rule.inclusion in (None, 1)


def evidence(log_bayes_factor: float | None) -> str | None:
    """Write the natural log of a Bayes factor, if there is one, to base ten."""
    return None if log_bayes_factor is None else f"{log_bayes_factor / math.log(10):.1f}"


def draw_rules(rules: Sequence[Rule], target: str | None, figure: "Figure") -> None:
    """Draw each rule's odds multiplier with its interval, coloured by class."""
    names = [wrapped(rule.condition, _LINE, 3) for rule in rules]
    n_lines = 1 + max(name.count("\n") for name in names)
    figure.set_size_inches(9, 1.2 + (0.11 + 0.13 * n_lines) * len(rules))
    axes = figure.subplots()
    labels, dots = list(dict.fromkeys(rule.label for rule in rules)), {}
    for place, rule in enumerate(rules):
        colour = COLOURS[labels.index(rule.label) % len(COLOURS)]
        marker = "os^Dv"[labels.index(rule.label) // len(COLOURS) % 5]
        if rule.interval and _is_sure(rule):
            axes.plot(np.clip(rule.interval, 1e-12, 1e12), [place] * 2, color=colour, alpha=0.5)
        size = np.clip(rule.mean_multiplier, 1e-12, 1e12)
        [dots[rule.label]] = axes.plot(size, place, marker, color=colour, markersize=5)
    prefix = "" if target is None else f"{shortened(target, 22)} = "
    keys = [f"Odds of {prefix}{shortened(label, 22)}" for label in dots]
    figure.legend(dots.values(), keys, loc="outside upper center", ncols=min(len(keys), 3))
    axes.set_yticks(range(len(rules)), names, fontsize=8)
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set(xscale="log", xlabel="Multiplier of the class's odds", ylim=(len(rules) - 0.5, -0.5))


def row_rules_section(number: int, row: RowExplanation, classes: Sequence[Any]) -> Section:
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
    table = Table(["Class", "Rule", "Adds", "Probability"], lines, text_columns=2)
    return Section(f"The rules behind row {number}: {row.prediction}", [table])


def rule_record(item: Rule | Contribution) -> dict[str, Any]:
    """A rule or a contribution, as JSON gives it."""
    fields = vars(item) | {"condition": str(item.condition)}
    return {"class" if name == "label" else name: value for name, value in fields.items()}
