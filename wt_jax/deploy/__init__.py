"""Policies in and out: deploy bundles, their trial in plain MuJoCo, and a rehearsal that records one."""
