# The EKS cluster's name. Required.
clusterName: ""
# The cluster's AWS region. IRSA and Pod Identity set it if this is empty.
region: ""

image:
  # Where you pushed the image that you built from the Dockerfile.
  repository: nodegroup-tagger
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:... It beats the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. Any others stand by, and take over at once when it stops.
replicaCount: 1

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn. Pod Identity needs none.
  annotations: {}
rbac:
  create: true
crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true

# The flags of `nodegroup-tagger run`.
pollInterval: 30s
resyncInterval: 5m
awsRate: 10
awsBurst: 100
# A new spec that would change or remove existing tags on more than this many node groups is held until you approve it.
# 0 holds every such spec, and null holds none.
maxChangedGroups: null
# Write the tags of the node labels that pending pods ask for, and put an Event on each pod that no node group would
# serve. This lets the controller read all pods, DaemonSets, claims and volumes, and create Events in any namespace.
watchPods: true
# json or text.
logFormat: json
# This serves IPv4 too.
httpAddress: "[::]:8080"
# Go on even if clusterName is another EKS cluster than the one that the pod runs in.
allowOtherCluster: false
# Holds Cluster Autoscaler's priority ConfigMap.
autoscalerNamespace: kube-system
# Holds the Lease. The release's namespace if empty.
leaseNamespace: ""

# `helm test` runs `nodegroup-tagger check` as the controller's service account.
check:
  # Its flags, such as [--also-tag, --try-write=web].
  args: []

# docs/performance.md has the figures behind these.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 192Mi

# For an image of one architecture, add kubernetes.io/arch.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
topologySpreadConstraints: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Together these pass the "restricted" Pod Security profile.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

# These two need the Prometheus Operator's CRDs. The alerts select the series that the ServiceMonitor scrapes.
serviceMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Keep this well above pollInterval.
  staleAfterSeconds: 900
# A ConfigMap for Grafana's dashboard sidecar, with the label grafana_dashboard: "1".
grafanaDashboard:
  enabled: false
  # One that the sidecar watches. The release's namespace if empty.
  namespace: ""
  labels: {}
  annotations: {}

nameOverride: ""
fullnameOverride: ""
