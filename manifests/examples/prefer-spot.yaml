# Makes Cluster Autoscaler try Spot groups first. It needs --expander=priority.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: prefer-spot
spec:
  selector:
    matchLabels:
      eks.amazonaws.com/capacityType: SPOT
  deletionPolicy: Delete
  autoscaler:
    expanderPriority: 50
