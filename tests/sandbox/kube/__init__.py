"""A real Kubernetes API server, and a proxy that breaks the way to it."""
