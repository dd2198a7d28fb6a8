# The lowest cost with little more latency than under the default scheduler, and a fifth fewer disruptions.
optimize: cost
bounds:
  latency: {at_most: 1.25, of: kube-default}
  disruptions: {at_most: 0.8, of: kube-default}
