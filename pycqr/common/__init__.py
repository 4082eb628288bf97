"""What every layer shares: array helpers, settings, messages and the memo."""
