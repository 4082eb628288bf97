"""Stage 1: the density ratio, balance, and the test of support."""
