# The base, with the policy placing the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agmarl
resources: [../base]
configMapGenerator:
  - name: agmarl-extender
    behavior: merge
    literals: [MODE=enforce]
