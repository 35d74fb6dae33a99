"""Hidden Markov models, and the double chain whose hidden states each have a Markov chain."""
