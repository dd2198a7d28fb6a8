# What the GNN and the centralized critic add.
defaults: [blank, _self_]
name: ablation
seeds: 3
space:
  encoder: [hierarchy, local]
  critic: [centralized, local]
