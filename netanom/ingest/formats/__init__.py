"""One reader for each form that measured traffic comes in. Each returns `Samples`; `sources.files` picks one.

- `tables` reads CSV and the like, and the sheets that `workbooks` chooses. `time_columns`, `key_columns` and
  `value_columns` give each column its role, and `headings` and `measures` read its heading.
- `exports` first makes plain tables of what `influxdb`, `zabbix` and `pmacct` write.
- `round_robin` reads the databases of RRDtool (`rrdtool`, `rrd_output`) and the logs of `mrtg`.
- `arrays` reads NumPy's and MATLAB's arrays, and `xml_matrices` and `zhang` the formats of public datasets.
"""
