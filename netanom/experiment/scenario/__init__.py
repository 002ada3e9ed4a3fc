"""From a scenario as it was typed to the settings of a study.

The steps are `reading`, `spelling`, `retired_keys`, then `sweep`, which checks each setting with `validation` against
a subclass of `schema.Scenario`.
"""
