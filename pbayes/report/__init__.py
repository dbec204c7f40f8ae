"""Results as reports, which a terminal and an HTML page both show. Start with `sections`."""
