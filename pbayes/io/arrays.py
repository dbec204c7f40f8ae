"""Build pandas columns from text without damaging a value."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes.tables.values import number, spell

TEXT = pd.Series([""]).dtype  # str from pandas 3 on, and object before


def text_array(texts: Sequence[str | None], codes: NDArray[np.integer] | None = None) -> Any:
    """A column of ``texts[codes]``, in which None is missing."""
    array = pd.array(np.array(texts, dtype=object), dtype=TEXT)
    return array if codes is None else array.take(codes)


def number_array(column: str) -> Any:
    """Convert NUL-joined numbers as programs write them, among which ``nan`` is missing.

    Whole numbers are int64, or float64 if some are missing. Where float64 would round one, the
    column is Int64, or stays text if that cannot hold it either.
    """
    values = np.loadtxt([column.replace("\0", ",")], delimiter=",", ndmin=1)
    is_missing, is_whole = np.isnan(values), not any(mark in column for mark in ".eEiI")
    large = np.flatnonzero(abs(values) >= 2**53).tolist()
    texts = column.split("\0") if large else []
    if not any(_is_integer(texts[i]) for i in large):
        return values.astype(np.int64) if is_whole and not is_missing.any() else values
    if is_whole and max(map(len, texts)) <= 20:
        integers = [0 if text == "nan" else int(text) for text in texts]
        if min(integers) >= -(2**63) and max(integers) < 2**63:
            exact = np.array(integers, dtype=np.int64)
            return pd.arrays.IntegerArray(exact, is_missing) if is_missing.any() else exact
    return text_array([text if _is_integer(text) else spell(float(text)) for text in texts])


def _is_integer(text: str) -> bool:
    return text.lstrip("+-").isdigit()


def without_markers(column: Any, markers: Collection[str]) -> pd.Series:
    """Make missing the cells that hold one of the markers, so that -999 also finds -999.0."""
    series = pd.Series(column)
    spelled = {spell(marker) for marker in markers}
    if isinstance(series.dtype, pd.CategoricalDtype):
        marked = [level for level in series.cat.categories if spell(level) in spelled]
        return series.cat.remove_categories(marked) if marked else series
    candidates = series.dropna().unique()
    if series.dtype.kind in "iuf":  # spelling every number would be slow
        near = np.array([number(text) for text in spelled if text])
        candidates = candidates[
            np.isclose(np.asarray(candidates, float)[:, None], near).any(axis=1)
        ]
    is_marked = series.isin([value for value in candidates if spell(value) in spelled])
    if not is_marked.any():
        return series
    if series.dtype.kind in "iu" and series.abs().max() >= 2**53:
        series = series.convert_dtypes()
    return series.mask(is_marked)
