"""Plumbing that knows nothing of markets: files, the log, HTTP, secrets and display."""
