"""Read Parquet with PyArrow, keeping the types that the file declares."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pbayes.errors import InputError
from pbayes.io.arrays import number_array, text_array, without_markers
from pbayes.io.batches import Request, unique_names
from pbayes.io.source import SourceFile
from pbayes.tables.values import spell

#: In nanoseconds, Spark's dates would wrap around after the year 2262.
_FAR_DATES = {"coerce_int96_timestamp_unit": "us"}


def joined_parts(folder: Path) -> IO[bytes]:
    """A partitioned folder as one file in memory, with the partitions' columns first."""
    try:
        table = pq.read_table(folder, **_FAR_DATES)
        stored = pq.read_schema(pq.ParquetDataset(folder).files[0]).names
    except (pa.ArrowException, OSError, IndexError):
        raise InputError(f"{folder} is a folder, and not one of Parquet files.") from None
    joined = io.BytesIO()
    pq.write_table(table.select(sorted(table.column_names, key=stored.__contains__)), joined)
    joined.name = str(folder)
    joined.seek(0)
    return joined


def frames(source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    """Read a Parquet file, whose size is checked from its metadata."""
    with source.seekable() as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False, **_FAR_DATES)
            yield from _frames(file, source, request)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise source.error(
                f"the Parquet file is cut short or damaged ({str(error).strip().rstrip('.')}). "
                "Copy or export it again."
            ) from None


def _frames(file: Any, source: SourceFile, request: Request) -> Iterator[pd.DataFrame]:
    schema, metadata = file.schema_arrow, file.metadata
    groups = (metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
    unread = max(metadata.num_rows, sum(groups))
    request.check_size(source, unread, len(schema))
    if not unread or not len(schema):
        raise source.error("the table has no rows. Check the export.")
    names = unique_names(schema.names, source)
    # pandas stores its index last, where it would be taken for the target.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(names)), key=lambda i: schema.field(i).name not in index)
    described = (schema.pandas_metadata or {}).get("columns", [])
    dtypes = {column.get("field_name"): str(column.get("numpy_type")) for column in described}
    size = request.batch_rows(len(names))
    for batch in [file.read()] if request.rows is None else file.iter_batches(size):
        batch.validate(full=True)
        unread -= batch.num_rows
        arrays = {names[i]: _plain(batch.column(i), dtypes.get(schema.names[i], "")) for i in order}
        columns = {name: _column(arrays[name], name in request.verbatim, source) for name in arrays}
        yield pd.DataFrame(columns, copy=False)
    if unread:
        raise ValueError("it does not have the rows that it declares")


def _plain(array: Any, pandas_dtype: str) -> Any:
    """Periods as their names and not as their numbers, and times as exact as Python has them."""
    if pandas_dtype.startswith("period["):
        periods = pd.Series(pd.api.types.pandas_dtype(pandas_dtype).__from_arrow__(array))
        return pa.array(periods.astype(str).mask(periods.isna()), pa.string(), from_pandas=True)
    return array.cast(pa.time64("us"), safe=False) if pa.types.is_time(array.type) else array


def _column(array: Any, is_verbatim: bool, source: SourceFile) -> Any:
    if is_verbatim:
        is_float = pa.types.is_floating(array.type)  # NumPy keeps the digits of a float32
        values = array.to_numpy(zero_copy_only=False) if is_float else array.to_pylist()
        return text_array([v if isinstance(v, str) else spell(v) or "" for v in values])
    if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
        column = text_array([None if v is None else str(v) for v in array.to_pylist()])
    elif pa.types.is_decimal(array.type) or (pa.types.is_integer(array.type) and array.null_count):
        column = number_array("\0".join(array.cast(pa.string()).fill_null("nan").to_pylist()))
    else:
        column = array.to_pandas()
    return without_markers(column, source.options.markers)
