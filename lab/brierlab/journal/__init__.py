"""The entries of each stream of the journal, and checking its chains."""
