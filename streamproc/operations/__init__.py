"""What an operator does to the state of either runtime."""
