"""Ingest for Venice's topics. Avro is slow to load, so import `envelope` only when needed."""
