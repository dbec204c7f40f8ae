"""``pbayes vote``: combine a table of opinions, and carry the weights to the next batch."""
