"""From the bytes on a topic to whole records with their upstream positions."""
