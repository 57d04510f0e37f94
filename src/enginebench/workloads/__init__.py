"""Turns a workload's description into the requests to send."""
