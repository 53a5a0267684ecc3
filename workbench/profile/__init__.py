"""Where the time of a run goes: the NPU's ops, and what stayed on the CPU."""
