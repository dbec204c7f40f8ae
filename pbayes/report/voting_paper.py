"""The voting paper's Table 2 and Figures 3 to 6, as computed here."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pbayes.experiments.papers import datasets, voting_claims, voting_experiment, voting_tables
from pbayes.report.plots import legend_above, plot_with_band
from pbayes.report.reproduction import plus_minus, reproduction_report
from pbayes.report.sections import Plot, Report, Section, Table

_SETTINGS = (
    "'cleveland' has unscaled columns, the bounded rule, and conflicts with the vote's own "
    "decisions. The others change what they name: 'labels' counts conflicts with the true classes, "
    "'scaled' standardises the columns, 'divisor E' is the rule 'paper', and 'statlog' is "
    "heart-statlog."
)

_CLUSTERS_SHOWN = (5, 10, 20, 80)


def reproduce(
    data_dir: Path | None, quick: bool, seed: int, progress: Callable[[str], None]
) -> Report:
    """Run the paper's experiments, and judge its claims."""
    plan = voting_experiment.QUICK if quick else voting_experiment.FULL
    data = datasets.load(plan.data_sets, data_dir, progress)
    trials = voting_experiment.run_trials(data, plan, seed, progress)
    tables = {"example": voting_experiment.worked_example()} | voting_tables.tables(trials)
    findings = voting_claims.judge(tables["example"], trials)
    results = _sections(tables, plan.n_ensembles)
    return reproduction_report("voting", quick, seed, tables, results, findings, _SETTINGS)


def _sections(tables: Mapping[str, pd.DataFrame], n_ensembles: int) -> list[Section]:
    printed = (
        "A printed number follows in brackets where it differs. Step 3.2 is the threshold cut."
    )
    means = (
        f"The mean over {n_ensembles:,} ensembles, ± its standard error. The best voter is chosen "
        "with hindsight."
    )
    gains = (
        "By the number of clusters K, ± the paired standard error. The plot shades two. The last "
        "column is the share of these runs whose weights left their range."
    )
    ranks = "In the first setting. Voters are ranked by accuracy within their ensemble."
    accuracy, weights = tables["accuracy"], tables["weights"]
    by_k = Plot("voting-accuracy", "Accuracy against K", partial(draw_accuracy, accuracy))
    by_rank = Plot("voting-weights", "Mean weights by rank", partial(draw_weights, weights))
    contents: dict[str, list[str | Table | Plot]] = {
        "Table 2: the worked example": [printed, _example(tables["example"])],
        "Accuracy in percent without learning weights": [means, _baselines(tables["baselines"])],
        "Figure 3: points of accuracy gained over the equal vote": [gains, by_k, _gains(accuracy)],
        "Figures 4 to 6: the weights after ten clusters": [ranks, by_rank, _last_weights(weights)],
    }
    return [Section(heading, parts) for heading, parts in contents.items()]


def _example(example: pd.DataFrame) -> Table:
    def cell(row: pd.Series, column: str, form: str) -> str:
        own, printed = (form.format(row[name]) for name in (column, f"printed_{column}"))
        is_same = own == printed or math.isnan(row[f"printed_{column}"])
        return own if is_same else f"{own} ({printed})"

    forms = {"example": "D{:.0f}", "disagreement": "{:.2f}", "sum": "{:.2f}", "cluster": "{:.0f}"}
    rows = [
        (*(cell(row, *item) for item in forms.items()), f"{row['threshold_cluster']:.0f}")
        for _, row in example.iterrows()
    ]
    return Table((*map(str.capitalize, forms), "By step 3.2"), rows)


def _baselines(baselines: pd.DataFrame) -> Table:
    rows = [
        (setting, *map(plus_minus, own["accuracy"], own["accuracy_se"]))
        for setting, own in baselines.groupby("setting", sort=False)
    ]
    return Table(("Setting", *map(str.capitalize, baselines["baseline"].unique())), rows)


def _gains(accuracy: pd.DataFrame) -> Table:
    shown = accuracy[accuracy["n_clusters"].isin(_CLUSTERS_SHOWN)]
    rows = [
        (*key, *map(plus_minus, own["gain"], own["gain_se"]), f"{own['out_of_range'].mean():.0f}%")
        for key, own in shown.groupby(["setting", "ordering"], sort=False)
    ]
    return Table(("Setting", "Order", *(f"K = {k}" for k in _CLUSTERS_SHOWN), "Strayed"), rows, 2)


def _last_weights(weights: pd.DataFrame) -> Table:
    last = weights[weights["clusters_done"] == weights["clusters_done"].max()]
    rows = [
        (ordering, *map(partial(plus_minus, digits=2), own["weight"], own["weight_se"]))
        for ordering, own in last.groupby("ordering", sort=False)
    ]
    return Table(("Order", *map(_rank, last["member_rank"].unique())), rows)


def _rank(rank: int) -> str:
    return "Best voter" if rank == 1 else f"Rank {rank}"


def draw_accuracy(accuracy: pd.DataFrame, figure: Figure) -> None:
    """Draw accuracy against K for each order, with a panel for each setting (Figure 3)."""
    by_setting = accuracy.groupby("setting", sort=False)
    n_columns = min(3, len(by_setting))
    n_rows = math.ceil(len(by_setting) / n_columns)
    figure.set_size_inches(9, 0.5 + 2.7 * n_rows)
    for place, (setting, points) in enumerate(by_setting, 1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        for ordering, own in points.groupby("ordering", sort=False):
            reach = 2 * own["gain_se"]
            plot_with_band(axes, own["n_clusters"], own["accuracy"], reach, label=ordering)
        equal = points["accuracy"].iloc[0]
        axes.axhline(equal, color="#555555", linestyle=":", linewidth=1, label="equal vote")
        axes.set(title=setting, xscale="log", xlabel="Clusters, K", ylabel="Accuracy, %")
    legend_above(axes)


def draw_weights(weights: pd.DataFrame, figure: Figure) -> None:
    """Draw the mean weight by rank after each cluster, a panel for each order (Figures 4 to 6)."""
    figure.set_size_inches(9, 3.3)
    by_ordering = weights.groupby("ordering", sort=False)
    panels = figure.subplots(1, len(by_ordering), sharey=True)
    for axes, (ordering, points) in zip(panels, by_ordering, strict=True):
        for rank, own in points.groupby("member_rank"):
            reach = 2 * own["weight_se"]
            plot_with_band(axes, own["clusters_done"], own["weight"], reach, label=_rank(rank))
        axes.set(title=f"{ordering.capitalize()} order", xlabel="Clusters done")
    panels[0].set_ylabel("Mean weight")
    legend_above(axes)
