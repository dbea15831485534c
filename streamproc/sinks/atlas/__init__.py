"""Apache Atlas, and Microsoft Purview, which speaks its API."""
