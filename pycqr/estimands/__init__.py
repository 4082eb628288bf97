"""One file for each question that a fit answers about a population."""
