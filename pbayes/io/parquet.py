"""Read Parquet with PyArrow, keeping the types that the file declares."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pbayes.errors import InputError
from pbayes.io.arrays import number_array, text_array, without_markers
from pbayes.io.batches import Request, unique_names
from pbayes.io.source import Source
from pbayes.tables.values import spell


def frames(source: Source, request: Request) -> Iterator[pd.DataFrame]:
    """Read a Parquet file, whose size is checked from its metadata."""
    with source.seekable() as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            yield from _frames(file, source, request)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise source.error(
                f"the Parquet file is cut short or damaged ({str(error).strip().rstrip('.')}). "
                "Copy or export it again."
            ) from None


def _frames(file: Any, source: Source, request: Request) -> Iterator[pd.DataFrame]:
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
    size = request.batch_rows(len(names))
    for batch in [file.read()] if request.rows is None else file.iter_batches(size):
        batch.validate(full=True)
        unread -= batch.num_rows
        columns = {
            names[i]: _column(batch.column(i), names[i] in request.verbatim, source) for i in order
        }
        yield pd.DataFrame(columns, copy=False)
    if unread:
        raise ValueError("it does not have the rows that it declares")


def _column(array: Any, is_verbatim: bool, source: Source) -> Any:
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
