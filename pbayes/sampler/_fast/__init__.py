"""The layout of rows that is tuned for a CPU."""
