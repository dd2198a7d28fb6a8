# Every key of `train`, and the group `sweep`. docs/sweeps.md explains it.
defaults:
  - train
  - sweep: default
  - _self_
