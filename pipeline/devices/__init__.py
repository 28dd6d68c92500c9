"""CUDA through PyCUDA, the CPU device, NVML, and facts about cards."""
