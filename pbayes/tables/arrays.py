"""Build pandas columns from text without damaging a value."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbayes.tables.values import number, spell

_TEXT = pd.Series([""]).dtype  # str from pandas 3 on, and object before


def text_array(texts: Sequence[str | None], codes: NDArray[np.integer] | None = None) -> Any:
    """A column of ``texts[codes]``, in which None is missing."""
    array = pd.array(np.array(texts, dtype=object), dtype=_TEXT)
    return array if codes is None else array.take(codes)


def number_array(texts: Sequence[str | None], codes: NDArray[np.integer]) -> Any:
    """A column of ``texts[codes]``, where each text is None or can be read by `float`.

    Whole numbers are int64, or float64 if some are missing. Those that float64 would round
    become Int64, or stay text if that cannot hold the column.
    """
    values = np.array(texts, dtype=object).astype(np.float64)
    large = (texts[i] for i in np.flatnonzero(abs(values) >= 2**53).tolist())
    is_exact = not any(map(_is_whole, large))
    known = [text for text in texts if text is not None]
    if not known or not all(map(_is_whole, known)):
        return values[codes] if is_exact else text_array(texts, codes)
    if is_exact:
        return (values.astype(np.int64) if len(known) == len(texts) else values)[codes]
    if any(len(text) > 20 or not -(2**63) <= int(text) < 2**63 for text in known):
        return text_array(texts, codes)
    integers = pd.array([None if text is None else int(text) for text in texts], dtype="Int64")
    return integers.take(codes) if len(known) < len(texts) else integers.to_numpy(np.int64)[codes]


def _is_whole(text: str | None) -> bool:
    return text is not None and text.lstrip("+-").isdigit()


def without_markers(column: Any, markers: Collection[str]) -> pd.Series:
    """Make missing the cells that hold one of the markers, so that -999 also finds -999.0."""
    series = pd.Series(column)
    spelled = {spell(marker) for marker in markers}
    if series.dtype.kind in "iuf" and not any(number(s) == number(s) for s in spelled if s):
        return series
    if isinstance(series.dtype, pd.CategoricalDtype):
        marked = [level for level in series.cat.categories if spell(level) in spelled]
        return series.cat.remove_categories(marked) if marked else series
    is_marked = series.isin([v for v in series.dropna().unique() if spell(v) in spelled])
    if series.dtype.kind in "iu" and is_marked.any() and series.abs().max() >= 2**53:
        series = series.convert_dtypes()
    return series.mask(is_marked)
