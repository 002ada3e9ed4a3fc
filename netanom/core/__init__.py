"""What every layer shares: errors, units, seeds, array types, the base of scenario tables, and plug-in loading."""
