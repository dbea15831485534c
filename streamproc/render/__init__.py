"""Answers in formats that other tools read: CSV, Mermaid and DOT.

Start at `formats`, which exports edges and traces by a format's name. `drawing` turns them into
boxes and arrows for both diagram languages, and `csv_rows` into rows for `csv_text`.
Names come from events, so each format escapes them.
"""
