# Lets GPU groups scale up from zero, also before their first node has run.
apiVersion: nodegroup-tagger.dev/v1alpha1
kind: NodeGroupTagPolicy
metadata:
  name: gpu-from-zero
spec:
  selector:
    instanceTypes: ["g5.12xlarge"]
  autoscaler:
    nodeTemplate:
      resources:
        nvidia.com/gpu: 4
      learn:
        labels: ["nvidia.com/gpu.product"]
