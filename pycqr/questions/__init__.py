"""One file for each question: it computes the answer and declares what a saved fit keeps of it."""
