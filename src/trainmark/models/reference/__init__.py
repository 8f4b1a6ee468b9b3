"""Training in plain float64 NumPy, which every framework is verified against."""
