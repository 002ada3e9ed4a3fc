"""`flow-guard`: the level of every flow, victim and source, against its usual level at that time of day."""
