"""MuJoCo's step for a tree of hinges whose spheres touch the ground, vectorised over simulations.

`model` reads the tree from a compiled MJCF. A substep then goes through `kinematics`, `contacts`,
`solver` and `integration`, and `engine` runs substeps for a batch.
"""
