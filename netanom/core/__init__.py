"""What every layer shares: the input error, units, seeds, array types and plug-in loading."""
