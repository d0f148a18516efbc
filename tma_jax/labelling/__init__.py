"""Labelling by a person: the session, its web page, CSV exchange and a notebook widget."""
