"""Venice's wire format. Only `topics` is light enough to import before it is needed."""
