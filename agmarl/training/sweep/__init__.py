"""`agmarl sweep`. docs/sweeps.md describes its keys and its folder."""
