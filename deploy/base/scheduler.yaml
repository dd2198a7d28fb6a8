apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: agmarl
  resourceNamespace: agmarl
# 0 is kube-scheduler's default: it offers a sample of a cluster with over 100 nodes. With 100 it offers all,
# which packs a little better and lets the guards see every node, but binds fewer pods a second.
percentageOfNodesToScore: 0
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
