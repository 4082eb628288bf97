"""Do limits hold on real populations? A large data set is the population, so the truth is known."""
