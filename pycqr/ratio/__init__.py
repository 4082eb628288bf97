"""Stage 1: the ratio protocol, and known, estimated and absent density ratios."""
