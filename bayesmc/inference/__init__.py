"""Inference that knows no family: optimisers, NUTS, convergence checks and criteria."""
