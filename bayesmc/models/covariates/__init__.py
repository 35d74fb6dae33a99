"""Covariates, which tilt the rows of any family: P(j) ∝ P_family(j) · exp(z · β[last state, j])."""
