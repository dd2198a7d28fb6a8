# Short waits and little contention first.
disruption: 1.0
utilization: 0.5
latency: 4.0
throughput: 2.0
fairness: 1.0
cost: 0.5
energy: 0.5
