"""How tracks, videos and photos enter a workspace."""
