"""QTI 2.1, 2.2 and 3.0: packages and usage data in, results out."""
