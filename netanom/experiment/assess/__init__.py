"""The study behind `netanom assess`: detectors ranked under a fixed set of attacks."""
