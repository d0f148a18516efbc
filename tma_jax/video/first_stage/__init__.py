"""The first stage: which boxes of one camera, over some minutes, show one person.

Tracks are cut into pieces, and the pieces are joined into local people, by appearance, motion and
the tracker's own numbers. Videos, streams and folders all use it. It is ours, not the papers'.
"""
