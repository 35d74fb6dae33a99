"""A mixture of chains, in which each whole sequence comes from one component."""
