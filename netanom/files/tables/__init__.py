"""Tables as people save them: delimited text, Excel, Parquet and JSON lines.

Start at `read_table` in `table`. Delimited text, such as CSV, takes three steps: `layout` splits it into rows, `header`
separates the titles and the header from the data, and `delimited` turns the data into typed columns. `numerals` reads
numbers such as 1.234,5 for them. `workbooks` first writes each sheet as such text, and `json_lines` reads JSON.
"""
