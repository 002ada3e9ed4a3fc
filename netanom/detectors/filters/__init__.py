"""Linear filters that estimate each flow from the link loads."""
