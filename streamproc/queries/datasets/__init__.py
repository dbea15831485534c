"""Queries that list datasets: all that match a search, or those that nothing reads."""
