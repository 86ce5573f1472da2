# Reports which ASGs lack a required tag, and writes nothing.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: audit
spec:
  selector: {}
  mode: Audit
  tags:
    Environment: production
