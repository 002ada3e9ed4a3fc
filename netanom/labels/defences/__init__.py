"""Defences that find poisoned or wrong labels."""
