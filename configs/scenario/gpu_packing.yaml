# The published packing protocol on the Alibaba GPU trace. Nothing waits, fails or leaves.
defaults: [common, _self_]
_target_: agmarl.workloads.gpu_packing.GpuPackingScenario
name: gpu_packing
nodes: null
pods: null
pod_list: default  # or cpu250, gpushare100, gpuspec33, multigpu20
demand: 1.3
train_nodes: 64
test_episodes: 10
discount_hours: 24.0
waiting: {limit: 0.0}
autoscaler: {enabled: false}
