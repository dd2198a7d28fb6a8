_target_: agmarl.models.encoder.HierarchyEncoder
width: 32
