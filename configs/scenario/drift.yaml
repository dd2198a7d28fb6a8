# The mix of work, the prices and the fault rate change from phase to phase.
defaults: [default, _self_]
name: drift
drift:
  - {job_share: 0.3, spot_price: 0.8, price: 1.0, faults: 0.6}
  - {job_share: 0.4, spot_price: 1.0, price: 1.0, faults: 1.0}
  - {job_share: 0.55, spot_price: 1.4, price: 1.1, faults: 1.4}
  - {job_share: 0.7, spot_price: 1.9, price: 0.9, faults: 1.9}
