<!-- ARX R5, fingers welded shut. Frames, masses and inertias are the maker's (see NOTICE), in SI units.
     Joint limits, torque caps, armature and friction loss are those of the ARX L5.
     The shapes are for looks. The floor, the motors and the contacts are added on loading. -->
<mujoco model="r5">
  <compiler angle="radian"/>
  <default>
    <geom material="shell" contype="0" conaffinity="0"/>
  </default>
  <asset>
    <material name="shell" rgba="0.75 0.77 0.8 1"/>
    <material name="dark" rgba="0.15 0.15 0.17 1"/>
  </asset>
  <worldbody>
    <body name="base_link" pos="0 0 0">
      <inertial pos="-0.00013359 6.672e-05 0.031672" quat="0.5 0.5 -0.5 0.5" mass="0.42272" diaginertia="0.0002 0.00019 0.00019"/>
      <geom type="cylinder" pos="0 0 0.028" size="0.04 0.028" material="dark"/>
      <body name="link1" pos="0 0 0.0565">
        <inertial pos="0.0050395 -0.0077407 0.020897" quat="0.632156871 0.714525921 -0.263733367 0.142390696" mass="0.096804" diaginertia="0.000118944928 9.40204857e-05 4.70345859e-05"/>
        <joint name="joint1" axis="0 0 1" range="-3.14 2.618" actuatorfrcrange="-30 30" armature="0.005" damping="0" frictionloss="0.3"/>
        <geom type="capsule" fromto="0 0 0 0.02 0 0.047" size="0.024"/>
        <body name="link2" pos="0.02 0 0.047">
          <inertial pos="-0.12992 -0.0011822 -2.6366e-05" quat="0.50126258 0.50126258 0.498734224 0.498734224" mass="1.1988" diaginertia="0.0164704045 0.01646 0.000649595459"/>
          <joint name="joint2" axis="0 1 0" range="-0.05 3.5" actuatorfrcrange="-40 40" armature="0.005" damping="0" frictionloss="0.3"/>
          <geom type="capsule" fromto="0 0 0 -0.264 0 0" size="0.024"/>
          <body name="link3" pos="-0.264 0 0" quat="-3.6732051e-06 -1 0 0">
            <inertial pos="0.16181 0.0011723 -0.05455" quat="0.518856879 0.48437149 0.465704383 0.52848011" mass="0.84082" diaginertia="0.00849089984 0.00841206635 0.000747033802"/>
            <joint name="joint3" axis="0 1 0" range="-0.1 3.2" actuatorfrcrange="-30 30" armature="0.005" damping="0" frictionloss="0.3"/>
            <geom type="capsule" fromto="0 0 0 0.245 0 -0.06" size="0.024"/>
            <body name="link4" pos="0.245 -5e-05 -0.06">
              <inertial pos="0.041751 0.0054236 -0.03337" quat="0.919386172 -0.0641253311 0.311071301 -0.232059594" mass="0.12432" diaginertia="0.00030319305 0.000235315782 0.000101491168"/>
              <joint name="joint4" axis="0 1 0" range="-1.6 1.55" actuatorfrcrange="-15 15" armature="0.005" damping="0" frictionloss="0.3"/>
              <geom type="capsule" fromto="0 0 0 0.0739 0 -0.0834" size="0.024"/>
              <body name="link5" pos="0.073914 5e-05 -0.083391">
                <inertial pos="-8.3435e-05 -1.5428e-05 0.052216" quat="0.99824747 0 -0.0591775958 0" mass="0.63601" diaginertia="0.000848328678 0.00082 0.000251671322"/>
                <joint name="joint5" axis="0 0 1" range="-1.57 1.57" actuatorfrcrange="-10 10" armature="0.005" damping="0" frictionloss="0.3"/>
                <geom type="capsule" fromto="0 0 0 0.0253 0 0.0834" size="0.024"/>
                <body name="link6" pos="0.025286 0 0.083391" quat="-3.6732051e-06 1 0 0">
                  <inertial pos="0.041697 2.4368e-05 0.00014464" quat="0.5 0.5 -0.5 0.5" mass="0.44089" diaginertia="0.0005 0.00038 0.00028"/>
                  <joint name="joint6" axis="1 0 0" range="-2 2" actuatorfrcrange="-10 10" armature="0.005" damping="0" frictionloss="0.3"/>
                  <geom type="capsule" fromto="0 0 0 0.06 0 0" size="0.028" material="dark"/>
                  <site name="tip" pos="0.15 0 0"/>
                  <body name="link7" pos="0.08657 0.024896 -0.0002436">
                    <inertial pos="-0.00035522 -0.007827 -0.0029883" quat="0.5 0.5 0.5 0.5" mass="0.064798" diaginertia="3e-05 3e-05 2e-05"/>
                    <geom type="box" pos="0.033 -0.018 0" size="0.037 0.006 0.01"/>
                  </body>
                  <body name="link8" pos="0.08657 -0.0249 -0.00024366">
                    <inertial pos="-0.00035522347 0.00782768752 0.00242005643" quat="0.5 0.5 0.5 0.5" mass="0.0647981726" diaginertia="3e-05 3e-05 2e-05"/>
                    <geom type="box" pos="0.033 0.018 0" size="0.037 0.006 0.01"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
