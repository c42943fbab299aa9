"""Matrix products of packed operands: (M, K) and (N, K) give (M, N).

A family's public call (b1/, fp8/) checks its input with operands.py and picks a rung from its
ladder. The rung turns the problem into a plan (rung.py), which the GPU or the simulator runs.
"""
