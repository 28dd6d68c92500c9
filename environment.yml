# For a machine that has only an NVIDIA driver. It brings the CUDA compiler, a g++ that suits it, and PyCUDA:
#   conda env create -f environment.yml && conda activate cuda-kernel-pipeline && pip install '.[cuda12]'
name: cuda-kernel-pipeline
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - cuda-version=12.9 # the one that conda-forge builds PyCUDA for
  - cuda-nvcc
  - cuda-nvrtc
  - libcublas
  - pycuda>=2025.1.2
