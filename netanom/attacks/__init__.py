"""Chaff schemes, the schedules of their volume, and the shapes of the DoS that follows.

`SCHEMES` gives the class behind each name that a scenario's `attack.scheme` may take. A *DoS* (denial of service) is
the flood that the chaff is meant to hide.
"""

SCHEMES = {
    "constant": "netanom.attacks.chaff.blind:Constant",
    "random": "netanom.attacks.chaff.blind:Random",
    "burst": "netanom.attacks.chaff.blind:Burst",
    "half-normal": "netanom.attacks.chaff.blind:HalfNormal",
    "add-if-bigger": "netanom.attacks.chaff.local:AddIfBigger",
    "add-more-if-bigger": "netanom.attacks.chaff.local:AddMoreIfBigger",
    "global": "netanom.attacks.chaff.informed:Global",
    "adaptive": "netanom.attacks.chaff.adaptive.search:Adaptive",
}
