//! Checks the values of flags. Names end up in IAM policies, where a `*` would widen them.
//!
//! Each function returns the value, or the rule that the text breaks.

use std::time::Duration;

use jiff::SignedDuration;

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    const RULE: &str = "give a time from 100ms to 24h, such as 30s or 5m";
    let signed: SignedDuration = text.parse().map_err(|_| RULE)?;
    let duration = Duration::try_from(signed).map_err(|_| RULE)?;
    if duration < Duration::from_millis(100) || duration > Duration::from_hours(24) {
        return Err(RULE);
    }
    Ok(duration)
}

pub fn group_count(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .map_err(|_| "give a number of node groups, 0 or more")
}

/// Whether `text` starts with a letter or a digit, has no other characters but those and
/// `punctuation`, and is at most `longest` characters long.
fn is_name(text: &str, longest: usize, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_allowed)
}

fn is_lower_case(text: &str) -> bool {
    text == text.to_ascii_lowercase()
}

pub fn cluster_name(text: &str) -> Result<String, &'static str> {
    if !is_name(text, 100, "-_") {
        return Err("give the cluster's name, not its ARN: up to 100 letters, digits, '-' and '_'");
    }
    Ok(text.to_owned())
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    if !is_name(text, 63, "-") || !is_lower_case(text) {
        return Err("a namespace has up to 63 lower-case letters, digits and '-'");
    }
    Ok(text.to_owned())
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    const RULE: &str = "a name has 1 to 253 lower-case letters, digits, '-' and '.', \
                        and starts and ends with a letter or digit";
    let is_valid_part = |part: &str| is_name(part, 253, "-") && !part.ends_with('-');
    let is_valid = text.len() <= 253 && is_lower_case(text) && text.split('.').all(is_valid_part);
    if !is_valid {
        return Err(RULE);
    }
    Ok(text.to_owned())
}

/// Also takes `pod/NAME`, which is what `kubectl get -o name` prints.
pub fn pod_name(text: &str) -> Result<String, &'static str> {
    object_name(text.strip_prefix("pod/").unwrap_or(text))
}

pub fn region(text: &str) -> Result<String, &'static str> {
    let is_valid = is_name(text, 63, "-")
        && is_lower_case(text)
        && text.split('-').count() >= 3
        && text.ends_with(|c: char| c.is_ascii_digit());
    if !is_valid {
        return Err("give a region, such as eu-west-1");
    }
    Ok(text.to_owned())
}

pub fn account_id(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() == 12 && text.chars().all(|c| c.is_ascii_digit());
    if !is_valid {
        return Err("an account id has 12 digits");
    }
    Ok(text.to_owned())
}

pub fn vpc_id(text: &str) -> Result<String, &'static str> {
    const RULE: &str = "give the id that \
                        `aws eks describe-cluster --query cluster.resourcesVpcConfig.vpcId` prints";
    let digits = text.strip_prefix("vpc-").ok_or(RULE)?;
    let is_hexadecimal = digits.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    if !is_hexadecimal || !matches!(digits.len(), 8 | 17) {
        return Err(RULE);
    }
    Ok(text.to_owned())
}

/// Spaces around a glob are dropped, since `--deny-keys "a, b"` would otherwise not protect `b`.
pub fn key_glob(text: &str) -> Result<String, &'static str> {
    let glob = text.trim();
    if glob.is_empty() || glob.chars().count() > 128 {
        return Err("must have 1 to 128 characters");
    }
    if glob.contains("${") {
        return Err("must not hold ${, which IAM would take for a variable");
    }
    Ok(glob.to_owned())
}

/// Returns an OIDC issuer's URL without its scheme, which is how IAM names a provider.
pub fn issuer(text: &str) -> Result<String, &'static str> {
    const RULE: &str = "give the URL that \
                        `aws eks describe-cluster --query cluster.identity.oidc.issuer` prints";
    let without_scheme = text.strip_prefix("https://").unwrap_or(text);
    let issuer = without_scheme.trim_end_matches('/');
    if !is_name(issuer, 255, "-./_") || !issuer.contains('.') {
        return Err(RULE);
    }
    Ok(issuer.to_owned())
}
