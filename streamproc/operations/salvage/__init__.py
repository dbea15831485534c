"""Bringing a fleet back after Kafka has lost records of a changelog or an internal topic.

Start at `plan`. `copies` takes lanes from workers' directories, and `published` the graph's edges
from the edges topic.
"""
