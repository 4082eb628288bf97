"""Influence values, variances and conformal scores. Arrays in, arrays out."""
