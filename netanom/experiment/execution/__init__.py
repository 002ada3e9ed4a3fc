"""Running a study: `runner` gives its tasks to the `local` pool or a `cluster`, and can `resume` a saved run."""
