"""What is derived from the journal: the line-up, the paper book, the real book and notes."""
