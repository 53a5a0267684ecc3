"""Presenter mode's engine: readiness, and a model that recovers by itself."""
