"""One reader for each form that measured traffic comes in. They all return a `RawTable`."""
