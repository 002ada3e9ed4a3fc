"""Tables as people save them: delimited text, Excel and Parquet."""
