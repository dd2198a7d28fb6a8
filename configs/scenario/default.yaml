# One day of a mixed cluster: services and batch jobs, a daily cycle, and two stressed periods.
defaults: [common, faulty, _self_]
_target_: agmarl.workloads.generated.GeneratedScenario
name: default
hours: 24.0
fleet:
  min_nodes: 32
  max_nodes: 64
  zones: 3
  rack_size: 4
  mix_spread: 0.3
  pools:
    general: {share: 0.22, cpu: 8, memory: 32, price: 0.384, idle_watts: 30, peak_watts: 75}
    large: {share: 0.16, cpu: 16, memory: 64, price: 0.768, idle_watts: 52, peak_watts: 140}
    compute: {share: 0.12, cpu: 16, memory: 32, price: 0.68, idle_watts: 46, peak_watts: 130}
    memory: {share: 0.10, cpu: 8, memory: 64, price: 0.504, idle_watts: 40, peak_watts: 88}
    old: {share: 0.10, cpu: 8, memory: 32, price: 0.44, idle_watts: 55, peak_watts: 110}
    spot: {share: 0.24, cpu: 16, memory: 64, price: 0.27, idle_watts: 52, peak_watts: 140, spot: true}
    reserved: {share: 0.06, cpu: 8, memory: 32, price: 0.384, idle_watts: 30, peak_watts: 75, dedicated: true}
load: [0.38, 0.52]
job_share: 0.4
daily_swing: 0.3
services:
  cpu: [0.25, 0.5, 0.5, 1, 1, 2]
  memory_per_core: [1, 2, 4, 4, 8]
  cpu_usage: [0.3, 1.1]
  memory_usage: [0.6, 1.0]
  critical: 0.25
  replicas: [2, 14]
  rollouts: [0.3, 3]
  one_per_node: 0.3
jobs:
  cpu: [0.5, 1, 1, 2, 2, 4]
  memory_per_core: [1, 2, 4, 4, 8]
  cpu_usage: [0.7, 1.6]
  memory_usage: [0.6, 1.05]
  critical: 0.0
  hours: [0.25, 5]
  spread: 0.4
  most_parallel: 4
  nodes_per_application: 4
tenants:
  a: {weight: 1, demand: 1, burst: 1}
  b: {weight: 1, demand: 1, burst: 1}
  c: {weight: 1, demand: 1, burst: 1}
stress: {per_day: 2, hours: 2.0, jobs: 1.8, faults: 6.0}
ramp: []
away: 0.0
drift: []
phase: null
