"""Who is who across recordings, as pure functions of tracklets. This is ours, not the papers'."""
