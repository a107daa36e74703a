"""Users' files: tables and networks in, tables out."""

from knockon.tables.grid import FileWarning
from knockon.tables.reading import read_table
from knockon.tables.ties import read_network
from knockon.tables.writing import csv_text, table_writer, write_table

__all__ = ["FileWarning", "csv_text", "read_network", "read_table", "table_writer", "write_table"]
