"""Saved fits: the archive, the current format, and a frozen reader of each earlier one."""
