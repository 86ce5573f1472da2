# Copy this into the folder of each cluster in your Flux repository, and change the three values under "substitute".
# The folders ./controller and ./policies of that repository are shared by all clusters.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nodegroup-tagger
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./controller
  prune: true
  wait: true
  postBuild:
    substitute:
      cluster: prod
      region: eu-west-1
      account: "111122223333"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nodegroup-tag-policies
  namespace: flux-system
spec:
  # The policies need the chart's CRDs.
  dependsOn:
    - name: nodegroup-tagger
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./policies
  prune: true
  wait: true
