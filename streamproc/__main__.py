"""Lets `python -m streamproc` run the command."""

from streamproc.cli import main

main(prog_name="streamproc")
