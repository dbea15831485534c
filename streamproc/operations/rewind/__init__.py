"""Moving lanes back, resetting their tables, and rebuilding: first a plan, then its steps."""
