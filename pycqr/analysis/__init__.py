"""What a result computes on request: each function takes the fit's state and is cached on it."""
