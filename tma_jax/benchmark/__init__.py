"""Experiments on labelled data: the protocol, its runner, cross-validation and the demo."""
