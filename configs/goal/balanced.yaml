# Only the ratios of the weights matter.
disruption: 1.0
utilization: 1.0
latency: 1.0
throughput: 1.0
fairness: 1.0
cost: 1.0
energy: 1.0
