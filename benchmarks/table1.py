"""Error of PL1 and PL2 on the eight data sets of the patch paper's Table 1.

PBAYES_DATA_DIR=... python benchmarks/table1.py
"""

from functools import partial

import protocol

import pbayes


def main():
    errors = {1: {}, 2: {}}
    print(f"{'error %':14}   PL1  paper    PL2  paper   log loss: PL1    PL2")
    for name, printed in protocol.TABLE_1.items():
        X, y = protocol.load(name)
        losses = []
        for degree, found in errors.items():
            proba = protocol.held_out(partial(pbayes.PatchClassifier, degree), X, y)
            found[name] = protocol.error_percent(proba, y)
            losses.append(protocol.log_loss(proba, y))
        pairs = " ".join(f"{errors[d][name]:6.2f} {printed[d]:6.2f}" for d in errors)
        print(f"{name:14}{pairs} {losses[0]:15.3f} {losses[1]:6.3f}", flush=True)
    for degree, found in errors.items():
        print(f"PL{degree} error ratio: {protocol.error_ratio(found):.3f}")


if __name__ == "__main__":
    main()
