"""The built-in chaff schemes, grouped by what the attacker knows."""
