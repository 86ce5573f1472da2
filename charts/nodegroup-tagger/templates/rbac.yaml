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
  {{- if eq (include "nodegroup-tagger.watchPods" .) "true" }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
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
{{- end }}
