"""The checklist that leads from a cable to first tokens."""
