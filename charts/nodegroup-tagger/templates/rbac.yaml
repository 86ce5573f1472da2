{{/* A role and its binding to the service account, up to the role's rules. Without a namespace it is cluster-wide. */}}
{{- define "nodegroup-tagger.role" -}}
{{- $name := print (include "nodegroup-tagger.fullname" .top) .suffix }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range list (print $kind "Binding") $kind }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "nodegroup-tagger.labels" $.top | nindent 4 }}
{{- if ne . $kind }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodegroup-tagger.serviceAccount" $.top | quote }}
    namespace: {{ $.top.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What `explain` reads about a pod, besides the pods themselves. */}}
{{- define "nodegroup-tagger.schedulingRules" }}
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csistoragecapacities]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
{{- end -}}

{{- $watchPods := eq (include "nodegroup-tagger.watchPods" .) "true" }}
{{- if .Values.rbac.create }}
{{- include "nodegroup-tagger.role" (dict "top" . "suffix" "" "namespace" "") }}
rules:
  # patch is for the finalizer.
  - apiGroups: [nodegroup-tagger.dev]
    resources: [nodegrouptagpolicies]
    verbs: [list, watch, patch]
  - apiGroups: [nodegroup-tagger.dev]
    resources: [nodegrouptagpolicies/status]
    verbs: [update]
  - apiGroups: [nodegroup-tagger.dev]
    resources: [nodegrouptagstates]
    verbs: [list, create, update, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list]
  {{- if $watchPods }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- include "nodegroup-tagger.schedulingRules" . }}
  # A pod's Event lives in the pod's namespace.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- end }}
{{- $leases := default .Release.Namespace .Values.leaseNamespace }}
{{- include "nodegroup-tagger.role" (dict "top" . "suffix" "-lease" "namespace" $leases) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodegroup-tagger]
    verbs: [get, list, watch, update]
{{- include "nodegroup-tagger.role" (dict "top" . "suffix" "-events" "namespace" "default") }}
rules:
  # The Events of cluster-scoped objects live in the namespace "default".
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
{{- include "nodegroup-tagger.role" (dict "top" . "suffix" "-priorities" "namespace" .Values.autoscalerNamespace) }}
rules:
  # Server-side apply can create an object by name, so create is limited to that name too.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, create, patch]
{{- if $watchPods }}
{{- include "nodegroup-tagger.role" (dict "top" . "suffix" "-autoscaler" "namespace" .Values.autoscalerNamespace) }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
{{- end }}
---
# All that the commands read. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "nodegroup-tagger.fullname" .) "-viewer" | quote }}
  labels:
    {{- include "nodegroup-tagger.labels" . | nindent 4 }}
rules:
  - apiGroups: [nodegroup-tagger.dev]
    resources: [nodegrouptagpolicies, nodegrouptagstates]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list]
  {{- include "nodegroup-tagger.schedulingRules" . }}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status, cluster-autoscaler-priority-expander]
    verbs: [get]
{{- end }}
