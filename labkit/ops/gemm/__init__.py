"""Matrix products of packed operands: (M, K) and (N, K) give (M, N)."""
