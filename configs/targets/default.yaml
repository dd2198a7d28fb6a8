# The lowest cost at which pods lose little more time than under the default scheduler, with a quarter fewer disruptions.
optimize: cost
bounds:
  latency: {at_most: 1.25, of: kube-default}
  disruptions: {at_most: 0.75, of: kube-default}
