"""From CUDA source to PTX, machine code and a signature. None of it needs a GPU."""
