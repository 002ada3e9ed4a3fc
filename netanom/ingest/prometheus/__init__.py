"""Traffic from a server of Prometheus, the monitoring database, or from a reply that was saved.

`fetching` asks for a period in pieces, through the HTTP `client`. `reply` parses the JSON, and `series` turns it into
`Samples`. `queries` examines the user's query, and `storing` keeps a reply so that a run can be repeated.
"""
