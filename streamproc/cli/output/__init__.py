"""How commands print: `text` has the shared labels and styles, and `exits` the exit codes.

`formats` handles --format, and `files` writes results. Each other module words one subject.
"""
