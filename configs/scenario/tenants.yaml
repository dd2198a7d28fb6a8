# Tenants with unequal weights and bursty demand, on a cluster that gives up a part of its nodes each day.
defaults: [default, _self_]
name: tenants
fleet: {min_nodes: 24, max_nodes: 40}
load: [0.5, 0.6]
job_share: 0.7
away: 0.3
jobs: {hours: [0.25, 2], nodes_per_application: 2}
stress: {per_day: 0}
tenants:
  a: {weight: 3, demand: 2, burst: 1}
  b: {weight: 2, demand: 1, burst: 2}
  c: {weight: 1, demand: 3, burst: 4}
  d: {weight: 1, demand: 1, burst: 6}
