"""Whole jobs on a workspace, each of which a command runs."""
