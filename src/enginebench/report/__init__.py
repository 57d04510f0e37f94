"""Plots, tables and the page."""
