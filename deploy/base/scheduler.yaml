apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: agmarl
  resourceNamespace: agmarl
# By default the extender would see only a part of a large cluster.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: agmarl
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    # Up to 100 points, against 200 for each of a pod's own preferences.
    weight: 1
    nodeCacheCapable: true
    httpTimeout: 1s
    # When the extender is dead or slow, kube-scheduler goes on alone.
    ignorable: true
