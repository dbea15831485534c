"""Exporting all state to a backup file, and importing one into either runtime.

Start at `export` or `import_`. `file` has the format, and `import_plan` decides what an import does
before it changes anything.
"""
