"""What Backoff and a pooled MC share: a tree of Dirichlet rows, and its Gibbs sampler."""
