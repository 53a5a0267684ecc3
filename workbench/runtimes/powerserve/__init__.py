"""PowerServe, on the NPU through QNN or on the CPU."""
