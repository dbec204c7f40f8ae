"""How often `audit` finds a planted fault, and how often it raises a false alarm.

python benchmarks/audit.py
"""

import numpy as np
from scipy.special import expit

import pbayes

N_ROWS = 2000


def run(seed, fault):
    """Audit probabilities that are right, but for a shift of the log odds in one subgroup."""
    rng = np.random.default_rng(seed)
    X = {f"c{i}": rng.integers(3, size=N_ROWS) for i in range(8)}
    score = sum(rng.normal(scale=0.5, size=3)[codes] for codes in X.values())
    y = rng.random(N_ROWS) < expit(score)
    wrong = score + fault * ((X["c0"] == 0) & (X["c1"] == 0))
    return pbayes.audit(X, y, expit(wrong)).findings["condition"].tolist()


def main():
    alarms = [bool(run(seed, 0.0)) for seed in range(1000)]
    print(f"calibrated: a false alarm in {sum(alarms)} of {len(alarms)} runs")
    for fault in (0.5, 1.0, 1.5):
        hits = [run(seed, fault)[:1] == ["c0 = 0 and c1 = 0"] for seed in range(100)]
        print(f"log odds off by {fault}: that subgroup first in {sum(hits)} of {len(hits)} runs")


if __name__ == "__main__":
    main()
