"""CUDA to PTX where there is no NVRTC, as on macOS: through the clang in the `ziglang` wheel."""
