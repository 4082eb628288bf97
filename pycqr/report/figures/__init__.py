"""Draw finished tables with matplotlib. Nothing here knows about a fit."""
