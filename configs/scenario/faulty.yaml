# Fault rates per day. They are far above a real cluster's, so that one episode has some of each.
faults:
  node_losses: 0.03
  spot_reclaims: 0.4
  rack_outages: 0.015
  zone_outages: 0.015
  taints: 0.1
  outage_hours: 0.75
  degradations: 0.2
  degraded_hours: 2.5
  glitches: 144.0
  glitch_restarts: 0.25
  degraded_then_lost: 0.3
  crash_prone: 0.03
  crashes: 6.0
  memory_spikes: 0.3
  spike_factor: 2.5
  spike_hours: 0.25
