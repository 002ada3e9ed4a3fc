"""Matching the columns of measured traffic to a network's flows or links.

`selection` leaves out the columns that are not traffic and renames the others, by the user's `column_map` if there is
one. `matching` then finds each one's place in the network, and `units` checks that its unit is known. `drafting` writes
a first column map for the user to check, from the guesses of `interfaces`.
"""
