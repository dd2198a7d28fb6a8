# Few disruptions first.
disruption: 4.0
utilization: 0.5
latency: 1.0
throughput: 1.0
fairness: 1.0
cost: 0.5
energy: 0.5
