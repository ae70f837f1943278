"""Checks a recording against itself. `table.py` lists the relations, and `diagnosis.py` judges."""
