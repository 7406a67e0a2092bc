"""Replaying genomes on replies that it is handed. It never fetches any."""
