"""Questions about jobs. Start at `endpoints`."""
