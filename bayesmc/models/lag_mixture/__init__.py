"""The optimisers and samplers of MTD and MTDg, in which each step follows one lag."""
