# No GNN: each node sees only itself.
_target_: agmarl.models.encoder.LocalEncoder
width: 32
