"""From frames and a tracker's boxes to tracklets, each of which shows one person."""
