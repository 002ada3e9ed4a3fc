"""Where traffic comes from: the user's `files`, the catalogue of public `datasets`, or a synthetic model.

`opening` chooses among them for a simulation.
"""
