"""Expands a study, and makes its frozen variants, their keys and the specs of their runs."""
