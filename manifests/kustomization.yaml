# A base to build on: docs/install.md has an overlay that sets the cluster, the image and the role.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - namespace.yaml
  - controller.yaml
