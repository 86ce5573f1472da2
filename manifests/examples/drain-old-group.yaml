# Hides a group from Cluster Autoscaler while you drain it. Deleting this policy brings it back.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: drain-old-group
spec:
  selector:
    names: [workers-old]
  deletionPolicy: Delete
  autoscaler:
    discovery: Disabled
