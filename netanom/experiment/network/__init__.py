"""The study of a network scenario, which is what `netanom run` runs.

`schema` has its keys, `inputs` reads the network and the traffic, and `plan` turns each setting into bins and Mbit/s.
`study` cuts the settings into tasks, `recorder` collects each task's rows, and `tables` merges them.
"""
