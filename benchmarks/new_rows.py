"""How often `predict` calls ordinary rows unlike the training rows, and how often it misses units.

Run ``python new_rows.py``. No model is fitted, as the check needs only the training frequencies.
"""

import warnings

import numpy as np
import protocol

from pbayes.model.new_rows import NewRows
from pbayes.model.profile import Background
from pbayes.tables.encoding import learn_columns
from pbayes.tables.frames import as_frame

N_BATCHES = 25


def learn(frame):
    weight = np.ones(frame.n_rows)
    columns = learn_columns(frame, weight, n_bins=4)
    background = Background({name: frame[name] for name in frame.names}, weight)
    return columns, background.histograms(columns)


def alarm(training, frame):
    """The warning that these rows are unlike the training rows, or an empty text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        NewRows(*training).look_at(frame).warn()
    return "".join(str(each.message) for each in caught if "unlike" in str(each.message))


def main():
    warnings.simplefilter("ignore")
    generator = np.random.default_rng(0)
    false_alarms, noticed = [], {20: [], 300: []}
    for name in ["credit-g", *protocol.TABLES]:
        X, _ = protocol.load(name)
        frame = as_frame(X)
        for n_training in (100, 600, int(0.7 * len(X))):
            trained_on, held_out = np.split(generator.permutation(len(X)), [n_training])
            training = learn(frame.take(trained_on))
            sizes = [min(size, len(held_out)) for size in (5, 10, 30, 100, 1000)] * N_BATCHES
            for size in [*sizes, len(held_out)]:
                batch = frame.take(generator.choice(held_out, size, replace=False))
                false_alarms.append(bool(alarm(training, batch)))
        numeric = [column.name for column in training[0] if column.kind == "numeric"]
        for size, found in noticed.items():
            rows = X.iloc[held_out[:size]]
            for column in rows[numeric].select_dtypes("number"):
                for factor in (12, 0.01):
                    changed = as_frame(rows.assign(**{column: rows[column] * factor}))
                    found.append(repr(column) in alarm(training, changed))
    print(f"False alarms: {sum(false_alarms)} in {len(false_alarms):,} batches")
    for size, found in noticed.items():
        print(f"Other units noticed in {size} rows: {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main()
