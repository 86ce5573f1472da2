//! Checks the values of flags. Names end up in IAM policies, where a `*` would widen them.

use std::time::Duration;

use jiff::SignedDuration;

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    let parsed = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|duration| Duration::try_from(duration).ok());
    parsed
        .filter(|duration| allowed.contains(duration))
        .ok_or("give a time from 100ms to 24h, such as 30s or 5m")
}

/// Whether `text` has 1 to `longest` characters, each a letter, a digit or one of `others`, and starts with neither.
fn is_name(text: &str, longest: usize, others: &str) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn cluster_name(text: &str) -> Result<String, &'static str> {
    let rule = "give the cluster's name, not its ARN: up to 100 letters, digits, '-' and '_'";
    is_name(text, 100, "-_")
        .then(|| text.to_owned())
        .ok_or(rule)
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = is_name(text, 63, "-") && text == text.to_ascii_lowercase();
    valid
        .then(|| text.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and '-'")
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 253
        && text
            .split('.')
            .all(|part| is_name(part, 253, "-") && !part.ends_with('-'));
    let valid = valid && text == text.to_ascii_lowercase();
    valid.then(|| text.to_owned()).ok_or(
        "a name has 1 to 253 lower-case letters, digits, '-' and '.', and starts and ends with a letter or digit",
    )
}

/// Also as `kubectl get -o name` prints it.
pub fn pod_name(text: &str) -> Result<String, &'static str> {
    object_name(text.strip_prefix("pod/").unwrap_or(text))
}

pub fn region(text: &str) -> Result<String, &'static str> {
    let valid = namespace(text).is_ok()
        && text.split('-').count() > 2
        && text.ends_with(|c: char| c.is_ascii_digit());
    valid
        .then(|| text.to_owned())
        .ok_or("give a region, such as eu-west-1")
}

pub fn account_id(text: &str) -> Result<String, &'static str> {
    let valid = text.len() == 12 && text.chars().all(|c| c.is_ascii_digit());
    valid
        .then(|| text.to_owned())
        .ok_or("an account id has 12 digits")
}

pub fn vpc_id(text: &str) -> Result<String, &'static str> {
    let is_id = |id: &str| {
        [8, 17].contains(&id.len()) && id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    };
    let rule = "give the id that `aws eks describe-cluster --query cluster.resourcesVpcConfig.vpcId` prints";
    text.strip_prefix("vpc-")
        .is_some_and(is_id)
        .then(|| text.to_owned())
        .ok_or(rule)
}

/// Without the scheme, as IAM names a provider.
pub fn issuer(text: &str) -> Result<String, &'static str> {
    let issuer = text
        .strip_prefix("https://")
        .unwrap_or(text)
        .trim_end_matches('/');
    let rule =
        "give the URL that `aws eks describe-cluster --query cluster.identity.oidc.issuer` prints";
    (is_name(issuer, 255, "-./_") && issuer.contains('.'))
        .then(|| issuer.to_owned())
        .ok_or(rule)
}
