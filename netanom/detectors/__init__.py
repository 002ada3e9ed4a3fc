"""Detectors of volume anomalies. `base.py` has their interface.

`flow_guard.py`, `autoencoder.py` and the folders `subspace`, `jumps` and `links` hold the built-in ones. `batch` runs
any detector for many targets at once. A new detector needs a line in `DETECTORS`.
"""

DETECTORS = {
    "pca": "netanom.detectors.subspace.pca:PCA",
    "antidote": "netanom.detectors.subspace.antidote:Antidote",
    "flow-match": "netanom.detectors.jumps.flow_match:FlowMatch",
    "link-jump": "netanom.detectors.jumps.link_jump:LinkJump",
    "flow-guard": "netanom.detectors.flow_guard:FlowGuard",
    "link-limit": "netanom.detectors.links.link_limit:LinkLimit",
    "daily-profile": "netanom.detectors.links.daily_profile:DailyProfile",
    "ewma": "netanom.detectors.links.smoothing:EWMA",
    "holt-winters": "netanom.detectors.links.smoothing:HoltWinters",
    "autoencoder": "netanom.detectors.autoencoder:Autoencoder",
}
