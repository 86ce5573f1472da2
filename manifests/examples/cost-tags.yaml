# Carries the tags of node groups and launch templates to all that is billed. Needs iam-policy --also-tag.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: cost-tags
spec:
  selector: {}
  inherit:
    nodeGroupTags: true
    launchTemplateTags: true
    exclude: ["alpha.eksctl.io/*"]
  alsoTag: [Instances, Volumes, NetworkInterfaces]
