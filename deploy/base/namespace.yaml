apiVersion: v1
kind: Namespace
metadata:
  name: agmarl
  labels:
    pod-security.kubernetes.io/enforce: restricted
