"""Questions about the graph. The answers are plain values, which any front end can show."""
