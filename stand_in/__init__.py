"""A Go2 and a G1 in PyBullet, to record logs from and to judge bundles on.

It shares no code with `wt_jax`, so that a mistake in one shows against the other. Joint arrays are
in the order of Unitree's SDK, and quaternions are x y z w, as Bullet's are.
"""
