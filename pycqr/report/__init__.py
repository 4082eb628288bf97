"""A fit for display: its summary as text, HTML or LaTeX, and its plots."""
