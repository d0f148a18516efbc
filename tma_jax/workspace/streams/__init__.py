"""IDs frame by frame."""
