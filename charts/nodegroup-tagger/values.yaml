# The EKS cluster's name. Required.
clusterName: ""
# The cluster's AWS region. If this is empty, IRSA or Pod Identity sets it.
region: ""

image:
  # Where you pushed the image that you built from the Dockerfile.
  repository: nodegroup-tagger
  # The image's tag. If this is empty, the chart's appVersion is used.
  tag: ""
  # The image's digest, such as sha256:4f1e... If this is set, the tag is not used.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets for pulling the image, each with its name.
imagePullSecrets: []

# One replica leads. Any others stand by, and take over at once when the leader stops, or 15 seconds after it crashes.
replicaCount: 1

serviceAccount:
  # Whether the chart creates the service account.
  create: true
  # The service account's name. If this is empty, the release's full name is used.
  name: ""
  # For IRSA, set eks.amazonaws.com/role-arn here. Pod Identity needs no annotation.
  annotations: {}
rbac:
  # Whether the chart creates the roles and their bindings.
  create: true
crds:
  # Whether the chart installs the CRDs. They are upgraded with the release, and stay when it is uninstalled.
  install: true

# How often the controller reads the ASGs' tags.
pollInterval: 30s
# How often it reads every node group's labels, taints, tags and launch template from EKS.
resyncInterval: 5m
# The most calls a second to each AWS service, after the first awsBurst calls.
awsRate: 10
# How many calls may go to each AWS service before awsRate slows them down.
awsBurst: 100
# A policy that would change or remove existing tags on more than this many node groups waits for your approval.
# With 0, every such policy waits. With null, none does.
maxChangedGroups: null
# Whether the controller watches pending pods. It then writes the tags of the node labels that they ask for, and puts
# an Event on each pod that no node group would serve. For that it may read all pods, DaemonSets, claims and volumes,
# and create Events in any namespace.
watchPods: true
# The format of the log: json or text.
logFormat: json
# Where the probes and the metrics are served. The default serves IPv4 and IPv6.
httpAddress: "[::]:8080"
# Write tags even if clusterName is not the EKS cluster that the pod runs in.
allowOtherCluster: false
# The namespace of Cluster Autoscaler and of its priority ConfigMap.
autoscalerNamespace: kube-system
# The namespace of the Lease for leader election. If this is empty, the release's namespace is used.
leaseNamespace: ""

check:
  # The flags for `nodegroup-tagger check`, which `helm test` runs as the controller's service account.
  # For example: [--also-tag, --try-write=web].
  args: []

# The container's requests and limits. docs/internals/performance.md has the figures behind them.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 192Mi

# The pod's node selector. If you built the image for one architecture only, add kubernetes.io/arch.
nodeSelector:
  kubernetes.io/os: linux
# The pod's tolerations.
tolerations: []
# The pod's affinity. The default keeps it on the architectures that the image is built for.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
# The pod's topology spread constraints.
topologySpreadConstraints: []
# The pod's PriorityClass.
priorityClassName: ""
# More labels for the pod.
podLabels: {}
# Annotations for the pod.
podAnnotations: {}
# More environment variables for the container, such as HTTPS_PROXY or SSL_CERT_FILE.
extraEnv: []
# More volumes for the pod, such as one with a private CA's certificate.
extraVolumes: []
# Where the container mounts those volumes.
extraVolumeMounts: []

# The pod's security context. The default passes the "restricted" Pod Security profile.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
# The container's security context. The default passes that profile too.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podDisruptionBudget:
  # Whether the chart creates a PodDisruptionBudget.
  enabled: false
  # How many replicas may be evicted at once.
  maxUnavailable: 1

serviceMonitor:
  # Whether the chart creates a ServiceMonitor. It needs the Prometheus Operator's CRDs.
  enabled: false
  # How often Prometheus scrapes the metrics.
  interval: 60s
  # Labels for the ServiceMonitor, so that your Prometheus selects it.
  labels: {}
prometheusRule:
  # Whether the chart creates its alerts. They use the series that the ServiceMonitor scrapes, so enable that too.
  enabled: false
  # Labels for the PrometheusRule, so that your Prometheus selects it.
  labels: {}
  # The alert NodeGroupTaggerStale fires 10 minutes after the last good read has become this old.
  # Keep this well above pollInterval.
  staleAfterSeconds: 900
grafanaDashboard:
  # Whether the chart creates a ConfigMap for Grafana's dashboard sidecar. It has the label grafana_dashboard: "1".
  enabled: false
  # A namespace that the sidecar watches. If this is empty, the release's namespace is used.
  namespace: ""
  # More labels for the ConfigMap.
  labels: {}
  # Annotations for the ConfigMap.
  annotations: {}

# Replaces the chart's name in the names and labels of its objects.
nameOverride: ""
# Replaces the release's full name in the names of the objects.
fullnameOverride: ""
