"""One spelling per dataset."""
