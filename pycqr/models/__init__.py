"""Stage 2: what a learner provides, and the default, published and linear learners."""
