"""Tables that are worked out rather than read, and so need no download."""

from collections.abc import Callable

import pandas as pd

_SQUARES = [
    f"{row}-{column}-square"
    for row in ("top", "middle", "bottom")
    for column in ("left", "middle", "right")
]
_LINES = [
    *(slice(start, start + 3) for start in (0, 3, 6)),
    *(slice(start, 9, 3) for start in (0, 1, 2)),
    slice(0, 9, 4),
    slice(2, 7, 2),
]


def tic_tac_toe() -> pd.DataFrame:
    """The 958 boards on which a game can end when x starts, as in the UCI data set.

    A square holds ``x``, ``o`` or ``b`` (blank), and the class is ``positive`` where x has won.
    """
    classes: dict[str, str] = {}
    playing = {"b" * 9}
    for player in "xoxoxoxox":
        moved = {
            board[:i] + player + board[i + 1 :]
            for board in playing
            for i in range(9)
            if board[i] == "b"
        }
        playing = {board for board in moved if all(board[line] != player * 3 for line in _LINES)}
        classes |= dict.fromkeys(moved - playing, "positive" if player == "x" else "negative")
    classes |= dict.fromkeys(playing, "negative")  # the draws
    rows = [[*board, outcome] for board, outcome in sorted(classes.items())]
    return pd.DataFrame(rows, columns=[*_SQUARES, "Class"]).astype("category")


BUILT_IN: dict[str, Callable[[], pd.DataFrame]] = {"tic-tac-toe": tic_tac_toe}
