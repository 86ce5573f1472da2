apiVersion: v2
name: nodegroup-tagger
description: Keeps the Auto Scaling groups of EKS node groups tagged, and reports drift
type: application
version: 0.1.0
appVersion: 0.1.0
# The CRDs' validation messages need CEL's string formatting. "-0" admits versions such as v1.30.2-eks-db838b0.
kubeVersion: ">=1.30.0-0"
keywords: [eks, autoscaling, tags, cluster-autoscaler]
