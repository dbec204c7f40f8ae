"""The papers' UCI data sets, the same whether they come from ARFF files or from OpenML."""

import socket
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import fetch_openml

from pbayes.errors import InputError, listed
from pbayes.io.read import read_table
from pbayes.tables.values import spell


class OpenmlEntry(NamedTuple):
    """A data set's id on OpenML, and its size without the class and the names of the rows."""

    openml_id: int
    n_rows: int
    n_columns: int


SOURCES = {
    "audiology": OpenmlEntry(7, 226, 69),
    "cleveland": OpenmlEntry(194, 303, 13),
    "heart-statlog": OpenmlEntry(53, 270, 13),
    "hepatitis": OpenmlEntry(55, 155, 19),
    "kr-vs-kp": OpenmlEntry(3, 3196, 36),
    "mushroom": OpenmlEntry(24, 8124, 22),
    "primary-tumor": OpenmlEntry(171, 339, 17),
    "splice": OpenmlEntry(46, 3190, 60),
    "vote": OpenmlEntry(56, 435, 16),
    "zoo": OpenmlEntry(62, 101, 16),
}

_ROW_NAMES = ["Instance_name", "animal"]
_SECONDS_OF_SILENCE = 20


class DataSet(NamedTuple):
    """Columns that are float64 or categorical, and each row's position among the sorted classes."""

    X: pd.DataFrame
    y: NDArray[np.intp]


def load(
    names: Sequence[str], folder: Path | None, progress: Callable[[str], None]
) -> dict[str, DataSet]:
    """Read NAME.arff from a folder; with no folder, download or take from scikit-learn's cache."""
    if folder is not None and (
        absent := [name for name in names if not (folder / f"{name}.arff").is_file()]
    ):
        raise InputError(
            f"There is no {_files(absent)} in {folder}. Put the ARFF files there, or give neither "
            "--data-dir nor PBAYES_DATA_DIR, to download them."
        )
    found = {}
    for name in names:
        if folder is None:
            progress(f"Getting {name} from OpenML, or from the cache")
            origin, table = f"OpenML's {name}", _download(name, names)
        else:
            origin = str(folder / f"{name}.arff")
            table = read_table(origin)
        found[name] = _checked(table, SOURCES[name], origin)
    return found


def as_data_set(table: pd.DataFrame) -> DataSet:
    """Split off the last column as the class, and drop what differs between copies of a table.

    That is the names of the rows, the declared order of the values, the values that no row has,
    and the type of whole numbers.
    """
    columns = {
        name: _nominal(column) if isinstance(column.dtype, pd.CategoricalDtype) else column * 1.0
        for name, column in table.drop(columns=_ROW_NAMES, errors="ignore").items()
    }
    labels = columns.pop(table.columns[-1])
    return DataSet(pd.DataFrame(columns), np.unique(labels.to_numpy(), return_inverse=True)[1])


def _nominal(column: pd.Series) -> pd.Series:
    return column.map(spell, na_action="ignore").astype(object).astype("category")


def _checked(table: pd.DataFrame, source: OpenmlEntry, origin: str) -> DataSet:
    kept = table.drop(columns=_ROW_NAMES, errors="ignore")
    untyped = kept.select_dtypes(exclude=["number", "category"]).columns
    if kept.shape != (source.n_rows, source.n_columns + 1):
        fault = (
            f"it has {len(kept):,} rows and {kept.shape[1]} columns, where {source.n_rows:,} and "
            f"{source.n_columns + 1} are expected"
        )
    elif len(untyped):
        fault = f"{listed(untyped)} is neither numeric nor nominal"
    elif kept.iloc[:, -1].isna().any() or kept.iloc[:, -1].nunique() < 2:
        fault = "its last column must give every row one of several classes"
    else:
        return as_data_set(kept)
    raise InputError(
        f"{origin} is not the paper's data set: {fault}. Put an unchanged ARFF file of OpenML's "
        f"data set {source.openml_id} in a folder, and name that with --data-dir."
    )


def _download(name: str, needed: Sequence[str]) -> pd.DataFrame:
    usual_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_SECONDS_OF_SILENCE)  # fetch_openml has no timeout of its own
    try:
        with warnings.catch_warnings(action="ignore"):  # retries, and remarks in OpenML's metadata
            # The default parser, pandas, fails on nominal values that look like numbers or truths.
            return fetch_openml(
                data_id=SOURCES[name].openml_id, target_column=None, parser="liac-arff"
            ).frame
    except Exception as error:  # the network, the cache and the parser have no narrower base
        cause = str(getattr(error, "reason", error)).rstrip(".")
        raise InputError(
            f"Could not get {name} from OpenML: {cause}. "
            "Connect to the internet and try again, or download elsewhere from "
            f"https://www.openml.org/d/ID, put {_files(needed)} in a folder, and name that with "
            "--data-dir or PBAYES_DATA_DIR."
        ) from None
    finally:
        socket.setdefaulttimeout(usual_timeout)


def _files(names: Sequence[str]) -> str:
    return ", ".join(f"{name}.arff (OpenML id {SOURCES[name].openml_id})" for name in names)
