"""What users do with a model and a table. Results are data, without printing or plotting."""
