# A first policy: cost tags and scale-from-zero tags on every managed node group.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: everything
spec:
  selector: {}
  tags:
    CostCenter: "4711"
    Name: $(cluster)-$(nodeGroup)
  inherit:
    nodeGroupTags: true
  autoscaler:
    nodeTemplate: {}
