"""A Markov chain of any order and the questions that it answers. It knows nothing of fitting."""
