"""Detectors of volume anomalies, one to a file."""

DETECTORS = {
    "pca": "netanom.detectors.subspace.pca:PCA",
    "antidote": "netanom.detectors.subspace.antidote:Antidote",
    "flow-match": "netanom.detectors.jumps.flow_match:FlowMatch",
    "link-jump": "netanom.detectors.jumps.link_jump:LinkJump",
    "flow-guard": "netanom.detectors.flow_guard:FlowGuard",
    "link-limit": "netanom.detectors.links.link_limit:LinkLimit",
    "daily-profile": "netanom.detectors.links.daily_profile:DailyProfile",
    "ewma": "netanom.detectors.links.ewma:EWMA",
    "holt-winters": "netanom.detectors.links.holt_winters:HoltWinters",
    "autoencoder": "netanom.detectors.autoencoder:Autoencoder",
}
