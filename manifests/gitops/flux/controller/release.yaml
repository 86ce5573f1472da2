# The chart, for every cluster. Flux fills in the variables from each cluster's copy of ../cluster.yaml.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: nodegroup-tagger
  namespace: flux-system
spec:
  interval: 1h
  # Replace this with the address of your copy of this repository.
  url: https://git.example.com/platform/nodegroup-tagger.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: nodegroup-tagger
  namespace: flux-system
spec:
  interval: 1h
  releaseName: nodegroup-tagger
  targetNamespace: nodegroup-tagger
  storageNamespace: nodegroup-tagger
  install: {createNamespace: true}
  # If the role may not read what it needs, `helm test` fails, and the policies are not applied.
  test: {enable: true}
  chart:
    spec:
      chart: ./charts/nodegroup-tagger
      sourceRef: {kind: GitRepository, name: nodegroup-tagger}
  values:
    clusterName: "${cluster}"
    region: "${region}"
    maxChangedGroups: 3
    image:
      repository: "${account}.dkr.ecr.${region}.amazonaws.com/nodegroup-tagger"
    serviceAccount:
      annotations:
        eks.amazonaws.com/role-arn: "arn:aws:iam::${account}:role/nodegroup-tagger-${cluster}"
