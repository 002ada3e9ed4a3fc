"""Figures, findings and the HTML page, made from tables alone.

`page.py` writes the report, and `contents.py` says what is in it. The packages `network`, `assess` and `labels` supply
the summary and the figures of each kind of run. `sweeps.py` averages, and `curves.py` and `charts.py` draw.
"""
