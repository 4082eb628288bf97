"""Print and draw finished tables. Nothing here computes statistics or knows about a fit."""
