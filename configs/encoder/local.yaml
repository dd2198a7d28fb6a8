# No GNN: no messages pass between the nodes.
_target_: agmarl.models.encoder.LocalEncoder
width: 32
