# Merge this into Argo CD's ConfigMap argocd-cm. Argo CD then shows a policy as Healthy once it is Ready.
data:
  resource.customizations.health.nodegroup-tagger.dev_NodeGroupTagPolicy: |
    local health = {status = "Progressing", message = "Waiting for the controller"}
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.type == "Ready" then
          health.message = condition.message
          if condition.status == "True" then
            health.status = "Healthy"
          elseif condition.reason ~= "Pending" and condition.reason ~= "Progressing" then
            health.status = "Degraded"
          end
        end
      end
    end
    return health
