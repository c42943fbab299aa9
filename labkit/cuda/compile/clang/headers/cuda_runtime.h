// Stands in for CUDA's header. prelude.h has already declared what it would.
