# Installs the chart, and then the policies, on each cluster of Argo CD that has the labels "region" and "account".
# Argo CD's name for a cluster must be its name in EKS. Replace the two repository addresses with your own.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: nodegroup-tagger
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: region, operator: Exists}
            - {key: account, operator: Exists}
  syncPolicy:
    # A cluster that loses a label keeps its controller and its policies.
    preserveResourcesOnDeletion: true
  template:
    metadata:
      name: "nodegroup-tagger-{{.nameNormalized}}"
    spec:
      project: default
      destination:
        server: "{{.server}}"
        namespace: nodegroup-tagger
      sources:
        - repoURL: https://git.example.com/platform/nodegroup-tagger.git
          targetRevision: main
          path: charts/nodegroup-tagger
          helm:
            releaseName: nodegroup-tagger
            valuesObject:
              clusterName: "{{.name}}"
              region: "{{.metadata.labels.region}}"
              maxChangedGroups: 3
              image:
                repository: "{{.metadata.labels.account}}.dkr.ecr.{{.metadata.labels.region}}.amazonaws.com/nodegroup-tagger"
              serviceAccount:
                annotations:
                  eks.amazonaws.com/role-arn: "arn:aws:iam::{{.metadata.labels.account}}:role/nodegroup-tagger-{{.name}}"
        # This folder has the policies, and a kustomization.yaml that lists them.
        - repoURL: https://git.example.com/platform/fleet.git
          targetRevision: main
          path: policies
          kustomize:
            # The chart is in wave 0, so its CRDs and its controller are healthy first.
            commonAnnotations:
              argocd.argoproj.io/sync-wave: "1"
      syncPolicy:
        automated: {prune: true}
        syncOptions: [CreateNamespace=true]
