"""Reads stored runs for `compare`: ours, a CSV, or another tool's result files.

Tools use one name for different formulas, so each importer maps by formula.
"""
