"""The two stages and the linear solver: arrays in, frozen dataclasses out."""
