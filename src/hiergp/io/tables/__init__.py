"""Tables in files: CSV and its relatives, workbooks and Parquet."""
