"""Readers and migrations for the files of earlier releases."""
