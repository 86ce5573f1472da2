//! Telling that the API server belongs to another EKS cluster.

use nodegroup_tagger_core::inventory::Cluster;

#[test]
fn only_an_eks_issuer_with_another_id_is_another_cluster() {
    let issuer = Some("https://oidc.eks.eu-west-1.amazonaws.com/id/A".to_owned());
    let cluster = Cluster {
        minor: None,
        name: String::new(),
        arn: String::new(),
        issuer,
    };
    for (issuer, is_other) in [
        ("https://oidc.eks.eu-west-1.amazonaws.com/id/A", false),
        ("https://oidc-eks.eu-west-1.api.aws/id/A", false),
        ("https://oidc.eks.cn-north-1.amazonaws.com.cn/id/B", true),
        ("https://kubernetes.default.svc", false),
        ("https://example.com/id/B", false),
    ] {
        assert_eq!(cluster.is_other_than(issuer), is_other, "{issuer}");
        assert!(
            !Cluster {
                issuer: None,
                ..cluster.clone()
            }
            .is_other_than(issuer)
        );
    }
}
