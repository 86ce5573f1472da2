apiVersion: v1
kind: Namespace
metadata:
  name: nodegroup-tagger
  labels:
    pod-security.kubernetes.io/enforce: restricted
