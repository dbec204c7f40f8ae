"""Rules are data: draw those learned from tic-tac-toe as boards. This is the README's picture."""

import sys

from matplotlib.figure import Figure

import pbayes
from pbayes.conditions import And

table = pbayes.read_table("tic-tac-toe")
X, y = table.iloc[:, :-1], table.iloc[:, -1]
full = pbayes.BayesianPatchClassifier(random_state=0).fit(X, y)
model = pbayes.compact(full, X, n_patches=9).model
rules = [rule for rule in model.explain() if rule.condition != And()]  # all but the intercept

figure = Figure(figsize=(10, 1.9), layout="constrained")
figure.suptitle("Learned from tic-tac-toe endgames: the whole of a compact model")
for axes, rule in zip(figure.subplots(1, len(rules)), rules, strict=True):
    for part in And(rule.condition).parts:
        row, column = divmod(X.columns.get_loc(part.column), 3)
        mark = "".join(getattr(part, "values", None) or part.value).upper()
        axes.text(column, -row, mark, ha="center", va="center", size=15)
    axes.hlines([-0.5, -1.5], -0.5, 2.5, "0.7")
    axes.vlines([0.5, 1.5], -2.5, 0.5, "0.7")
    axes.set(aspect=1, xticks=[], yticks=[], frame_on=False)
    outcome = "X won" if rule.label == "positive" else "X did not win"
    axes.set_xlabel(f"→ {outcome}", size=9)

path = sys.argv[1] if len(sys.argv) > 1 else "rules.png"
figure.savefig(path, dpi=110)
print(*rules, f"Drew them in {path}.", sep="\n")
