"""Listing, purging and sending again the records that were rejected or dropped."""
