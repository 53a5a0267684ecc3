"""Findings, and the rules that read them out of logs."""
