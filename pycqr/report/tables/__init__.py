"""Gather from a fit what each summary and plot shows. Python and R draw from these."""
