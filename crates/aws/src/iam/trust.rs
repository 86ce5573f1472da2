//! The trust policies that let one service account assume the role.

use serde_json::{Value, json};

use super::{document::document, place::Place};

impl Place {
    /// The trust policy for IRSA. `issuer` is the cluster's OIDC issuer without `https://`.
    pub fn trust_by_irsa(&self, issuer: &str, namespace: &str, service_account: &str) -> Value {
        let subject = format!("system:serviceaccount:{namespace}:{service_account}");
        document(&[json!({
            "Effect": "Allow",
            "Principal": {"Federated": self.oidc_provider_arn(issuer)},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": {
                format!("{issuer}:aud"): "sts.amazonaws.com",
                format!("{issuer}:sub"): subject,
            }},
        })])
    }

    /// The trust policy for EKS Pod Identity.
    pub fn trust_by_pod_identity(&self, namespace: &str, service_account: &str) -> Value {
        document(&[json!({
            "Effect": "Allow",
            "Principal": {"Service": "pods.eks.amazonaws.com"},
            "Action": ["sts:AssumeRole", "sts:TagSession"],
            "Condition": {"StringEquals": {
                "aws:RequestTag/eks-cluster-name": self.cluster,
                "aws:RequestTag/kubernetes-namespace": namespace,
                "aws:RequestTag/kubernetes-service-account": service_account,
            }},
        })])
    }
}
