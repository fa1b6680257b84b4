"""A site's patterns of activity, learnt from anonymous tracks."""
