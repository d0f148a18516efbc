"""From a video and a tracker's boxes to tracklets, and back to a video with IDs drawn in."""
