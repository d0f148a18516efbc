"""The `tma` command."""
