"""Metric learners behind one scoring interface."""
