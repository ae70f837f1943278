<!-- Unitree Go2. Frames, masses and inertias are the maker's (see NOTICE), in SI units.
     The shapes are for looks. The floor, the motors and the contacts are added on loading. -->
<mujoco model="go2">
  <compiler angle="radian"/>
  <default>
    <geom material="shell" contype="0" conaffinity="0"/>
  </default>
  <asset>
    <material name="shell" rgba="0.75 0.77 0.8 1"/>
    <material name="dark" rgba="0.15 0.15 0.17 1"/>
  </asset>
  <worldbody>
    <body name="base_link" pos="0 0 0.445">
      <inertial pos="0.021112 0 -0.005366" quat="-0.000543471019 0.713435025 -0.00173769006 0.700719024" mass="6.921" diaginertia="0.107027 0.0980771 0.0244531"/>
      <freejoint/>
      <site name="imu" pos="-0.02557 0 0.04232"/>
      <geom type="box" size="0.19 0.06 0.055"/>
      <geom type="ellipsoid" pos="0.25 0 0.01" size="0.085 0.055 0.055"/>
      <geom type="sphere" pos="0.285 0 -0.05" size="0.04" material="dark"/>
      <body name="FL_hip" pos="0.1934 0.0465 0">
        <inertial pos="-0.0054 0.00194 -0.000105" quat="0.497013894 0.499244893 0.505461892 0.498236893" mass="0.678" diaginertia="0.00088403 0.000596003 0.000479967"/>
        <joint name="FL_hip_joint" axis="1 0 0" range="-1.0472 1.0472" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
        <geom type="cylinder" fromto="0 0.03 0 0 0.11 0" size="0.046"/>
        <body name="FL_thigh" pos="0 0.0955 0">
          <inertial pos="-0.00374 -0.0223 -0.0327" quat="0.829532869 0.0847634866 -0.0200631968 0.551622913" mass="1.152" diaginertia="0.00594973 0.00584149 0.000878787"/>
          <joint name="FL_thigh_joint" axis="0 1 0" range="-1.5708 3.4907" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.021"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <inertial pos="0.00629595 -0.000622121 -0.141417" quat="0.710671705 0.00154098936 -0.00450086813 0.703507708" mass="0.241352" diaginertia="0.0014901 0.00146356 5.31397e-05"/>
            <joint name="FL_calf_joint" axis="0 1 0" range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43" armature="0.01" damping="0.1" frictionloss="0.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.012" material="dark"/>
            <geom name="FL_foot" type="sphere" pos="-0.002 0 -0.213" size="0.022" material="dark"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.1934 -0.0465 0">
        <inertial pos="-0.0054 -0.00194 -0.000105" quat="0.498236893 0.505461892 0.499244893 0.497013894" mass="0.678" diaginertia="0.00088403 0.000596003 0.000479967"/>
        <joint name="FR_hip_joint" axis="1 0 0" range="-1.0472 1.0472" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
        <geom type="cylinder" fromto="0 -0.03 0 0 -0.11 0" size="0.046"/>
        <body name="FR_thigh" pos="0 -0.0955 0">
          <inertial pos="-0.00374 0.0223 -0.0327" quat="0.551622913 -0.0200631968 0.0847634866 0.829532869" mass="1.152" diaginertia="0.00594973 0.00584149 0.000878787"/>
          <joint name="FR_thigh_joint" axis="0 1 0" range="-1.5708 3.4907" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.021"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <inertial pos="0.00629595 0.000622121 -0.141417" quat="0.703507708 -0.00450086813 0.00154098936 0.710671705" mass="0.241352" diaginertia="0.0014901 0.00146356 5.31397e-05"/>
            <joint name="FR_calf_joint" axis="0 1 0" range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43" armature="0.01" damping="0.1" frictionloss="0.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.012" material="dark"/>
            <geom name="FR_foot" type="sphere" pos="-0.002 0 -0.213" size="0.022" material="dark"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.1934 0.0465 0">
        <inertial pos="0.0054 0.00194 -0.000105" quat="0.505461892 0.498236893 0.497013894 0.499244893" mass="0.678" diaginertia="0.00088403 0.000596003 0.000479967"/>
        <joint name="RL_hip_joint" axis="1 0 0" range="-1.0472 1.0472" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
        <geom type="cylinder" fromto="0 0.03 0 0 0.11 0" size="0.046"/>
        <body name="RL_thigh" pos="0 0.0955 0">
          <inertial pos="-0.00374 -0.0223 -0.0327" quat="0.829532869 0.0847634866 -0.0200631968 0.551622913" mass="1.152" diaginertia="0.00594973 0.00584149 0.000878787"/>
          <joint name="RL_thigh_joint" axis="0 1 0" range="-0.5236 4.5379" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.021"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <inertial pos="0.00629595 -0.000622121 -0.141417" quat="0.710671705 0.00154098936 -0.00450086813 0.703507708" mass="0.241352" diaginertia="0.0014901 0.00146356 5.31397e-05"/>
            <joint name="RL_calf_joint" axis="0 1 0" range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43" armature="0.01" damping="0.1" frictionloss="0.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.012" material="dark"/>
            <geom name="RL_foot" type="sphere" pos="-0.002 0 -0.213" size="0.022" material="dark"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.1934 -0.0465 0">
        <inertial pos="0.0054 -0.00194 -0.000105" quat="0.499244893 0.497013894 0.498236893 0.505461892" mass="0.678" diaginertia="0.00088403 0.000596003 0.000479967"/>
        <joint name="RR_hip_joint" axis="1 0 0" range="-1.0472 1.0472" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
        <geom type="cylinder" fromto="0 -0.03 0 0 -0.11 0" size="0.046"/>
        <body name="RR_thigh" pos="0 -0.0955 0">
          <inertial pos="-0.00374 0.0223 -0.0327" quat="0.551622913 -0.0200631968 0.0847634866 0.829532869" mass="1.152" diaginertia="0.00594973 0.00584149 0.000878787"/>
          <joint name="RR_thigh_joint" axis="0 1 0" range="-0.5236 4.5379" actuatorfrcrange="-23.7 23.7" armature="0.01" damping="0.1" frictionloss="0.2"/>
          <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.021"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <inertial pos="0.00629595 0.000622121 -0.141417" quat="0.703507708 -0.00450086813 0.00154098936 0.710671705" mass="0.241352" diaginertia="0.0014901 0.00146356 5.31397e-05"/>
            <joint name="RR_calf_joint" axis="0 1 0" range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43" armature="0.01" damping="0.1" frictionloss="0.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.012" material="dark"/>
            <geom name="RR_foot" type="sphere" pos="-0.002 0 -0.213" size="0.022" material="dark"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
