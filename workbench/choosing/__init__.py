"""Choosing a runtime and a model that suit a device, and getting them once the user agrees."""
