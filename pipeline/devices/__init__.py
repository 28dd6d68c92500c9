"""CUDA through PyCUDA, its emulation on the CPU, their compilers, and NVML."""
