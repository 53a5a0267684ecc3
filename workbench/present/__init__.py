"""Presenter mode's engine: a model that recovers by itself, the rehearsal and its recording, and the summary."""
