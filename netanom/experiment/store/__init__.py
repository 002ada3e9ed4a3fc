"""The run folder: `folder` writes and loads it, `provenance` fills its run.json, and `record` stores and checks that.

`migrations` brings the folders of earlier releases up to date, and `result` is what a user gets.
"""
