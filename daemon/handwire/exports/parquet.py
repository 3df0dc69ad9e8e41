"""The table of results as Parquet."""

from itertools import islice
from typing import BinaryIO

import pyarrow
from pyarrow.parquet import ParquetWriter

from handwire.exports.results import Results
from handwire.exports.rows import Table
from handwire_client.hand import CODINGS

ROWS_A_GROUP = 4096
TYPES = {int: pyarrow.int64(), float: pyarrow.float64(), str: pyarrow.string()}


def write(results: Results, file: BinaryIO) -> None:
    table = Table(results)
    of_hand = [CODINGS[key].cell for key, columns in table.columns_of.items() for _ in columns]
    cells = [int, float, *of_hand, str, str]
    schema = pyarrow.schema(zip(table.header, map(TYPES.get, cells), strict=True))
    rows = table.rows()
    with ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(rows, ROWS_A_GROUP)):
            writer.write_batch(pyarrow.record_batch(list(zip(*group, strict=True)), schema=schema))
