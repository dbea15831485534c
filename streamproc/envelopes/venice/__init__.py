"""Venice's wire format. Only `magic` and `topics` are light enough to import unneeded."""
