"""The classifiers that are attacked, and those that defences train."""
