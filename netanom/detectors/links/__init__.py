"""The detectors that operators commonly run. Each watches every link by itself."""
