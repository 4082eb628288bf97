"""Stage 2: the learner protocol, and the network, published and linear learners."""
