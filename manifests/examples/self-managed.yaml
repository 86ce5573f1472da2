# Makes self-managed ASGs known to Cluster Autoscaler. Needs iam-policy --self-managed.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: self-managed
spec:
  selector:
    kinds: [SelfManaged]
  autoscaler:
    discovery: Enabled
    nodeTemplate: {}
