"""The report of a label run, and the plot of an audit."""
