//! Bottlerocket's TOML.

use serde_json::Value;

use super::settings::UserData;

const RESERVATIONS: [&str; 4] = [
    "kube-reserved",
    "system-reserved",
    "eviction-hard",
    "reserved-cpus",
];

/// `None` if it is not that.
pub(super) fn read(text: &str, data: &mut UserData) -> Option<()> {
    let document: Value = toml::from_str(text).ok()?;
    let settings = document
        .get("settings")
        .filter(|settings| settings.is_object())?;
    let kubernetes = &settings["kubernetes"];
    let members = |name: &str| kubernetes[name].as_object().into_iter().flatten();

    for (name, value) in
        members("node-labels").filter_map(|(name, value)| Some((name, value.as_str()?)))
    {
        data.add_label(name, value);
    }
    for (key, taints) in members("node-taints") {
        let taints = taints
            .as_array()
            .map_or(std::slice::from_ref(taints), Vec::as_slice);
        for (value, effect) in taints.iter().filter_map(|it| it.as_str()?.rsplit_once(':')) {
            data.add_taint(key, value, effect);
        }
    }
    data.max_pods = kubernetes["max-pods"]
        .as_u64()
        .and_then(|it| it.try_into().ok());
    data.changes_reservations = RESERVATIONS.iter().any(|name| !kubernetes[name].is_null());
    data.is_opaque = ["bootstrap-commands", "bootstrap-containers"]
        .iter()
        .any(|name| !settings[name].is_null());
    Some(())
}
