# From the checkout: conda env create -f environment.yml && conda activate labkit && labkit
name: labkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - anywidget>=0.9.18
  - ipywidgets>=7.7
  - jupyterlab>=4.2
  - lark>=1.2
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - nbconvert-core>=7.16
  - nbformat>=5.10
  - numpy>=2.0
  - platformdirs>=4
  - safetensors>=0.6
  # CUDA. On macOS, leave these out.
  - cuda-version=13.0  # as in pyproject.toml, so that kernels compile to the same code
  - cupy-core>=14,<15
  - cuda-bindings
  - cuda-cccl
  - cuda-crt-dev_linux-64  # on Arm, cuda-crt-dev_linux-aarch64
  - cuda-cudart-dev
  - cuda-nvcc  # which brings g++
  - cuda-nvdisasm
  - cuda-nvrtc
  # Tests.
  - hatchling
  - hypothesis
  - jupytext
  - nbval
  - pytest
  - pytest-timeout
  - pytest-xdist
  - pip
  - pip:
      - gguf>=0.19
      - pcpp>=1.30  # conda-forge has none
      - pycxxfilt>=1.2
      - ziglang==0.14.*
      - tree-sitter>=0.25
      - tree-sitter-cuda>=0.21
      - playwright>=1.48
      - --editable .
