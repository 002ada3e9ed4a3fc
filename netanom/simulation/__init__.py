"""The simulation: an injection crosses the network, the monitor scores and learns from it, and evaluators judge."""
