# Money first.
disruption: 0.3
utilization: 1.0
latency: 0.5
throughput: 1.0
fairness: 0.5
cost: 4.0
energy: 1.0
