"""A model's rules, and what they add to the scores of a row."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pbayes.model.explanations import Contribution, RowExplanation
from pbayes.model.rules import Rule
from pbayes.outcomes.base import Outcome, Scale
from pbayes.report.plots import COLOURS, wrapped
from pbayes.report.sections import Plot, Section, Table, short, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RULES_DRAWN = 30
_LINE = 75

_MEANING = (
    "Where a rule's condition holds, it changes the {noun}. The rules that a row meets act "
    "together, so a rule gives what it adds to the others, and not the effect of its condition "
    "alone."
)
_IN_AN_AVERAGE = (
    "A rule on one column sets its values against that column's others, in the whole model. Longer "
    "rules share each effect with many like them. For a list that adds up, fit with --compact."
)
_MEANING_BY_HEADER = {
    "90% interval": "Lines are 90% credible intervals.",
    "log10 BF": "A log10 Bayes factor (BF) above 1 is strong evidence for a rule.",
    "Inclusion": "Inclusion is the share of the averaged lists that have exactly this rule. "
    "The change counts those that lack it too, and so is what the rule does to a row.",
}


def rules_section(rules: Sequence[Rule], target: str | None, **limits: Any) -> Section:
    """Rules as a plot and as a table. ``limits`` are the fields of `Table` that shorten it."""
    if not rules:
        return Section("", [])
    scale = rules[0].scale
    table = replace(_rules_table(rules), **limits)
    meanings = [text for header, text in _MEANING_BY_HEADER.items() if header in table.headers]
    drawn = [rule for rule in rules[:MOST_RULES_DRAWN] if rule.scale.noun == scale.noun]
    caption = " ".join([_MEANING.format(noun=scale.noun), *meanings])
    title = f"How each rule changes the {scale.noun}"
    plot = Plot("rules", title, partial(draw_rules, drawn, target), caption)
    advice = [_IN_AN_AVERAGE] if "Inclusion" in table.headers else []
    return Section("The strongest rules", [*advice, plot, table])


def _rules_table(rules: Sequence[Rule]) -> Table:
    """The table has only the summaries that this kind of model has."""
    columns: dict[str, list[Any]] = {
        "If": [str(rule.condition) for rule in rules],
        "Then": [str(rule.scale) for rule in rules],
        "Change": [_change(rule.scale, rule.scale.size(rule.mean_theta)) for rule in rules],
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


def _change(scale: Scale, size: float) -> str:
    return f"× {short(size)}" if scale.multiplies else scale.amount(size)


def _is_sure(rule: Rule) -> bool:
    """Whether the interval, which is that of the draws with the rule, describes its change."""
    return rule.inclusion in (None, 1)


def evidence(log_bayes_factor: float | None) -> str | None:
    """Write the natural log of a Bayes factor, if there is one, to base ten."""
    return None if log_bayes_factor is None else f"{log_bayes_factor / math.log(10):.1f}"


def draw_rules(rules: Sequence[Rule], target: str | None, figure: "Figure") -> None:
    """Draw each rule's change with its interval, coloured by the score that it changes."""
    names = [wrapped(rule.condition, _LINE, 3) for rule in rules]
    n_lines = 1 + max(name.count("\n") for name in names)
    figure.set_size_inches(9, 1.2 + (0.11 + 0.13 * n_lines) * len(rules))
    axes = figure.subplots()
    labels, dots = list(dict.fromkeys(rule.scale for rule in rules)), {}
    scale = labels[0]
    limits = (1e-12, 1e12) if scale.multiplies else (-np.inf, np.inf)
    for place, rule in enumerate(rules):
        colour = COLOURS[labels.index(rule.scale) % len(COLOURS)]
        marker = "os^Dv"[labels.index(rule.scale) // len(COLOURS) % 5]
        if rule.interval and _is_sure(rule):
            axes.plot(np.clip(rule.interval, *limits), [place] * 2, color=colour, alpha=0.5)
        size = np.clip(scale.size(rule.mean_theta), *limits)
        [dots[rule.scale]] = axes.plot(size, place, marker, color=colour, markersize=5)
    prefix = "" if target is None else f"{shortened(target, 22)} = "
    keys = [str(replace(each, of=each.of and prefix + shortened(each.of, 22))) for each in dots]
    figure.legend(dots.values(), keys, loc="outside upper center", ncols=min(len(keys), 3))
    axes.set_yticks(range(len(rules)), names, fontsize=8)
    axes.axvline(scale.size(0), color="#555555", linewidth=1)
    axes.set(xlabel=f"Change in {scale.noun}", ylim=(len(rules) - 0.5, -0.5))
    if scale.multiplies:
        axes.set(xscale="log", xlabel=f"Multiplier of the {scale.noun}")


def row_rules_section(label: str, row: RowExplanation, outcome: Outcome) -> Section:
    """One row's contributions, score by score, each with its sum and any class's probability."""
    mentioned, names = {row.prediction, *(part.label for part in row.contributions)}, outcome.names
    proba = None if outcome.scale(0).of is None else row.probability
    lines: list[list[object]] = []
    for i in range(len(names)) if proba is None else np.argsort(-proba, kind="stable"):
        if names[i] not in mentioned and len(names) > 2:
            continue
        parts = [("the start", row.base[i])] if row.base[i] else []
        parts += [(str(p.condition), p.theta) for p in row.contributions if p.label == names[i]]
        parts += [("all other rules", row.rest[i])] if row.rest[i] else []
        chance = "" if proba is None else f"{proba[i]:.3f}"
        scale = outcome.scale(i)
        amount = "{:+.3f}".format if scale.multiplies else scale.amount
        total = scale.unit if proba is None else "score"
        lines.append([names[i], total, f"= {amount(row.score[i])}", chance])
        lines += [["", f"  {name}", amount(theta), ""] for name, theta in parts]
    headers = (
        ["Score", "Rule", "Adds", ""] if proba is None else ["Class", "Rule", "Adds", "Probability"]
    )
    return Section(
        f"The rules behind {label}: {outcome.in_words(row.prediction)}",
        [Table(headers, lines, text_columns=2)],
    )


def rule_record(item: Rule | Contribution) -> dict[str, Any]:
    """A rule or a contribution, as JSON gives it."""
    in_words = vars(item).keys() & {"condition", "scale"}
    fields = vars(item) | {name: str(getattr(item, name)) for name in in_words}
    return {"class" if name == "label" else name: value for name, value in fields.items()}
