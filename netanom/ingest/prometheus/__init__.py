"""Traffic from a Prometheus server, or from a reply that was saved."""
