"""Users' files: tables and networks in, tables out."""

from knockon.files.reading import read_table
from knockon.files.ties import read_network
from knockon.files.writing import csv_text, table_writer, write_table

__all__ = ["csv_text", "read_network", "read_table", "table_writer", "write_table"]
