"""Policies in and out, their trial in plain MuJoCo, and a rehearsal that records one."""
