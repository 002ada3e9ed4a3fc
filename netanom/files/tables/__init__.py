"""Tables as people save them: delimited text, Excel, Parquet and JSON lines.

`table` is the way in. Text is split into rows by `layout`, loses its titles and header in `header`, and becomes typed
columns in `delimited`. A workbook's sheet is first written as such text.
"""
