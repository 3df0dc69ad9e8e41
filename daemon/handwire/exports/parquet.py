"""The table of results as Parquet."""

from itertools import islice
from typing import BinaryIO

import pyarrow
from pyarrow.parquet import ParquetWriter

from handwire.exports.results import Results
from handwire.exports.rows import Table

ROWS_A_GROUP = 4096
TYPES = {
    int: pyarrow.int64(),
    float: pyarrow.float64(),
    str: pyarrow.string(),
    bool: pyarrow.bool_(),
}


def write(results: Results, file: BinaryIO) -> None:
    table = Table(results)
    schema = pyarrow.schema((name, TYPES[cell]) for name, cell in table.columns.items())
    rows = table.rows()
    with ParquetWriter(file, schema, compression="zstd", use_dictionary=False) as writer:
        while group := list(islice(rows, ROWS_A_GROUP)):
            writer.write_batch(pyarrow.record_batch(list(zip(*group, strict=True)), schema=schema))
