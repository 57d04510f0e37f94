"""Chooses the next variant to try from the results so far. `trials.py` serves every strategy."""
