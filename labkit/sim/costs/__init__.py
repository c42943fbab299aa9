"""What the accesses of a trace cost: wavefronts in shared memory, and sectors in global."""
