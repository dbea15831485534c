"""The values that pass between stages. They are stored as arrays: add fields at the end."""
