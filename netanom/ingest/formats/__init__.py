"""One reader for each form that measured traffic comes in. Each returns `Samples`; `sources.files` picks one.

- `tables` reads CSV and the like, with the help of `time_columns`, `key_columns`, `value_columns`, `headings` and
  `exports`.
- `round_robin` reads the databases of RRDtool and MRTG, with the help of `rrdtool`.
- `arrays` reads NumPy's and MATLAB's arrays, and `xml_matrices` and `zhang` the formats of public datasets.
"""
