"""Stacked networks and the one training loop. Only `specs` can be imported without torch."""
