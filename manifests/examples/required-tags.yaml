# Every group must have a cost centre. This only reports: remove the mode to have the values written.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: required-tags
spec:
  selector: {}
  mode: Audit
  requiredTags:
    - key: CostCenter
      aliases: [cost-center, costcenter]
      allowed: ["4???", unallocated]
      default: unallocated
