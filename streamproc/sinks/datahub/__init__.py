"""DataHub, by metadata change proposals."""
