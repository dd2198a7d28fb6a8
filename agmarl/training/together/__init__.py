"""Several runs side by side on Ray Tune. Workers only compute: the driver writes every file."""
