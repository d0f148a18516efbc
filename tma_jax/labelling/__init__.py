"""Labelling by a person: the session, its web page, CSV exchange and a notebook widget."""

from tma_jax.labelling.notebook import NotebookLabeller

__all__ = ["NotebookLabeller"]
