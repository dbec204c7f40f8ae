"""Files into frames: CSV and its kin, ARFF, Parquet and xlsx. No JAX."""
