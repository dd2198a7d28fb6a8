# `gpu_packing` with all five pod lists.
defaults:
  - common
  - gpu_packing@parts.default
  - gpu_packing@parts.cpu250
  - gpu_packing@parts.gpushare100
  - gpu_packing@parts.gpuspec33
  - gpu_packing@parts.multigpu20
  - _self_
_target_: agmarl.workloads.mixed.MixedScenario
name: gpu_mixed
shares: {}
parts:
  cpu250: {pod_list: cpu250}
  gpushare100: {pod_list: gpushare100}
  gpuspec33: {pod_list: gpuspec33}
  multigpu20: {pod_list: multigpu20}
test_episodes: 10
discount_hours: 24.0
waiting: {limit: 0.0}
autoscaler: {enabled: false}
