"""llama.cpp on the CPU, OpenCL, Vulkan and Hexagon, and its QNN fork."""
