"""From features to the coordinates that a learner works in: the span, then its whitening."""
