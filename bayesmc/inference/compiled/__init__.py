"""The fast path of NUTS, for a PyMC model whose free variables are Dirichlet or normal.

All that touches private parts of nutpie, PyTensor or llvmlite is in this folder.
"""
