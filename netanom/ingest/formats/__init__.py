"""One reader for each form that measured traffic comes in. Each returns `Samples`; `sources.files` picks one."""
