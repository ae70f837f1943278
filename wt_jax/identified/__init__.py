"""The identified robot by joint name, in SI units: for people, and for other simulators."""
